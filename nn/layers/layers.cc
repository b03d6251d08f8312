#include <spool/nn/layers.h>
#include <spool/nn/layers/initialise.h>
#include <spool/nn/layers/layer_scope.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/quantize.h>

namespace spool::nn {

using internal::PublicCall;

Linear::Linear(int64_t in, int64_t out, Generator& generator, const LinearOptions& options) {
  PublicCall call("nn::Linear");
  weight = UniformVariable(call, {out, in}, internal::BoundFor(in), generator, options.dtype);
  if (options.bias) bias = UniformVariable(call, out, internal::BoundFor(in), generator, options.dtype);
}

Tensor Linear::operator()(const Tensor& x) const {
  const internal::LayerScope layer(weight);
  if (weight_scale.defined()) return QuantizedLinear(x, weight, weight_scale, internal::ReadIfDefined(bias));
  return spool::Linear(x, weight, internal::ReadIfDefined(bias));
}

void Linear::Visit(Visitor& visit) {
  visit.Matrix("weight", weight, weight_scale);
  visit("bias", bias);
}

Embedding::Embedding(int64_t count, int64_t width, Generator& generator, const EmbeddingOptions& options) {
  PublicCall call("nn::Embedding");
  Tensor table = SkipInit::active() ? Undrawn(call, {count, width}, options.dtype)
                                    : RandomNormal({count, width}, generator, {.dtype = options.dtype});
  if (const std::optional<int64_t> index = options.padding_index; index.has_value() && !CarriesError(table)) {
    padding_index = *index < 0 ? *index + count : *index;
    if (*padding_index < 0 || *padding_index >= count) {
      table = call.Refuse("the padding_index ", *index, " is out of range for ", count, " entries");
    } else if (!SkipInit::active()) {
      table = Where(Unsqueeze(Arange(count), 1) == *padding_index, 0, table);
    }
  }
  weight = Variable(table);
}

Tensor Embedding::operator()(const Tensor& ids) const {
  const internal::LayerScope layer(weight);
  const PublicCall call("nn::Embedding", ids);
  const Tensor rows = internal::TakeFromFront(weight, ids);
  if (weight_scale.defined()) return CarriesError(rows) ? rows : Dequantize(rows, Take(weight_scale, ids));
  if (!padding_index.has_value() || CarriesError(rows)) return rows;
  return Where(Unsqueeze(ids == *padding_index, -1), StopGradient(rows), rows);
}

Linear Embedding::Tied() const {
  Linear tied(weight, {});
  tied.weight_scale = weight_scale;
  return tied;
}

Tensor Dropout::operator()(const Tensor& x) const {
  Generator same_stream = generator;
  return rate != 0 && training.Get() ? spool::Dropout(x, rate, same_stream) : x;
}

Tensor Flatten::operator()(const Tensor& x) const { return spool::Flatten(x, 1); }

}  // namespace spool::nn
