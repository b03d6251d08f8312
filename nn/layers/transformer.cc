#include <spool/nn/layers/initialise.h>
#include <spool/nn/layers/layer_scope.h>
#include <spool/nn/transformer.h>
#include <spool/ops/activation.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>

namespace spool::nn {
namespace {

using internal::PublicCall;

// [outputs, width], with a bias of zeros.
Linear Projection(int64_t outputs, int64_t width, int64_t heads, double bound, Generator& generator,
                  const MultiHeadAttentionOptions& options) {
  PublicCall call("nn::MultiHeadAttention");
  if (width < 1 || width > INT32_MAX || heads < 1 || width % heads != 0) {
    call.Refuse("a width of ", width, " does not divide into ", heads, " heads");
  }
  Variable weight =
      UniformVariable(call, {call.failed() ? 0 : outputs * width, width}, bound, generator, options.dtype);
  return {weight, options.bias && !call.failed() ? Variable(Zeros(outputs * width, options.dtype)) : Variable()};
}

// Takes and gives [..., time, width].
Tensor AttendInHeads(absl::Span<Tensor> parts, int64_t heads, const AttentionOptions& options) {
  for (Tensor& part : parts) {
    if (CarriesError(part)) return part;
    if (part.rank() < 2) return PublicCall("nn::MultiHeadAttention").Refuse("needs [..., time, width], but got ", part);
    part = Transpose(Reshape(part, part.shape().First(part.rank() - 1).Then({heads, part.dim(-1) / heads})), -3, -2);
  }
  return spool::Flatten(Transpose(Attention(parts[0], parts[1], parts[2], options), -3, -2), -2);
}

}  // namespace

// The first is Glorot's uniform initialisation.
MultiHeadAttention::MultiHeadAttention(int64_t width, int64_t head_count, Generator& generator,
                                       const MultiHeadAttentionOptions& options)
    : in_proj(Projection(3, width, head_count, std::sqrt(1.5) * internal::BoundFor(width), generator, options)),
      out_proj(CarriesError(in_proj.weight.cell())
                   ? in_proj
                   : Projection(1, width, head_count, internal::BoundFor(width), generator, options)),
      heads(head_count) {}

Tensor MultiHeadAttention::operator()(const Tensor& x, const AttentionOptions& options) const {
  const internal::LayerScope layer(in_proj.weight);
  const PublicCall call("nn::MultiHeadAttention");
  Tensor parts[3];
  Split(in_proj(x), {x.dim(-1), x.dim(-1), x.dim(-1)}, -1, parts);
  return out_proj(AttendInHeads(parts, heads, options));
}

Tensor MultiHeadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionOptions& options) const {
  const internal::LayerScope layer(in_proj.weight);
  const PublicCall call("nn::MultiHeadAttention");
  const int64_t width = in_proj.weight.cell().dim(1);
  Tensor weights[3];
  Tensor biases[3];
  Split(in_proj.weight, {width, width, width}, 0, weights);
  if (in_proj.bias.defined()) Split(in_proj.bias, {width, width, width}, 0, biases);
  Tensor parts[] = {query, key, value};
  for (int i = 0; i < 3; ++i) parts[i] = spool::Linear(parts[i], weights[i], biases[i]);
  return out_proj(AttendInHeads(parts, heads, options));
}

void MultiHeadAttention::Visit(Visitor& visit) {
  visit("in_proj_weight", in_proj.weight);
  visit("in_proj_bias", in_proj.bias);
  visit("out_proj", out_proj);
}

TransformerBlock::TransformerBlock(int64_t width, int64_t heads, Generator& generator,
                                   const TransformerBlockOptions& options)
    : self_attn(width, heads, generator, {options.bias, options.dtype}),
      linear1(width, options.feedforward, generator, {options.bias, options.dtype}),
      linear2(options.feedforward, width, generator, {options.bias, options.dtype}),
      norm1(width, {.eps = options.eps, .bias = options.bias, .dtype = options.dtype}),
      norm2(Clone(norm1)),
      dropout(options.dropout, generator),
      activation(options.activation ? options.activation : [](const Tensor& x) { return Relu(x); }),
      norm_first(options.norm_first) {}

Tensor TransformerBlock::operator()(const Tensor& x, const AttentionOptions& options) const {
  const auto residual = [this](const Tensor& input, const LayerNorm& norm, const auto& branch) {
    return norm_first ? input + dropout(branch(norm(input))) : norm(input + dropout(branch(input)));
  };
  const Tensor attended = residual(x, norm1, [&](const Tensor& h) { return self_attn(h, options); });
  return residual(attended, norm2, [this](const Tensor& h) { return linear2(dropout(activation(linear1(h)))); });
}

void TransformerBlock::Visit(Visitor& visit) {
  visit("self_attn", self_attn);
  visit("linear1", linear1);
  visit("linear2", linear2);
  visit("norm1", norm1);
  visit("norm2", norm2);
  visit("dropout", dropout);
}

}  // namespace spool::nn
