#include <spool/nn/layers/initialise.h>
#include <spool/nn/lora.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/quantize.h>

namespace spool::nn {

Lora::Lora(Linear base, Generator& generator, const LoraOptions& options)
    : base_layer(std::move(base)),
      down({}, {}),
      up({}, {}),
      dropout(options.dropout, generator),
      scale(options.alpha / static_cast<double>(options.rank)) {
  const Tensor& weight = base_layer.weight.cell();
  internal::PublicCall call("nn::Lora", weight);
  if (options.rank < 1) call.Refuse("the rank must be positive, but it is ", options.rank);
  const DType dtype = base_layer.weight_scale.defined() ? DType::kF32 : Widened(weight.dtype());
  down.weight =
      UniformVariable(call, {options.rank, weight.dim(1)}, internal::BoundFor(weight.dim(1)), generator, dtype);
  up.weight = Variable(call.failed() ? call.error() : Zeros({weight.dim(0), options.rank}, dtype));
  SetFrozen(base_layer, true);
}

Tensor Lora::operator()(const Tensor& x) const {
  const Tensor plain = base_layer(x);
  return internal::RoundLike(plain + up(down(Cast(dropout(x), down.weight.dtype())) * scale), plain);
}

void Lora::Visit(Visitor& visit) {
  visit("base_layer", base_layer);
  visit("lora_A", down);
  visit("lora_B", up);
  visit("dropout", dropout);
}

Linear Lora::Merged() const {
  const Variable& bias = base_layer.bias;
  const Variable& scales = base_layer.weight_scale;
  const Tensor weight = scales.defined() ? Dequantize(base_layer.weight, scales) : base_layer.weight.Read();
  return {Variable(internal::RoundLike(weight + MatMul(up.weight * scale, down.weight), weight)),
          bias.defined() ? Variable(bias.Read()) : Variable()};
}

}  // namespace spool::nn
