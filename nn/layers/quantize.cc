#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/strided_handle.h>
#include <spool/nn/quantize.h>
#include <spool/ops/layout.h>
#include <spool/ops/slice.h>

#include <map>

namespace spool::internal {
namespace {

// A weight that has yet to be loaded is one element, and stays so.
QuantizeResult QuantizeWeight(const Tensor& weight, const QuantizeOptions& options) {
  const auto* const array = dyn_cast<StridedHandle>(weight.handle());
  if (array == nullptr || weight.rank() != 2 || weight.size() == 0 || array->strides() != Dims{0, 0})
    return Quantize(weight, options);
  const auto [codes, scales] = Quantize(Slice(weight, 0, 0, 1), options);
  return {BroadcastTo(codes, weight.shape()), BroadcastTo(scales, {weight.dim(0), scales.dim(1)})};
}

}  // namespace

void QuantizeMatrices(nn::ModuleRef copy, const QuantizeOptions& options) {
  struct Replacement {
    // It is held, so that no other variable can come to have its address.
    Variable original;
    Variable codes;
    Variable scales;
  };
  const PublicCall call("nn::Quantized");
  std::map<const AbstractTensorHandle*, Replacement> replacements;
  copy.Walk({.on_matrix = [&](const std::string&, Variable& weight, Variable& scales) {
    if (scales.defined()) return;
    Replacement& replacement = replacements[weight.cell().handle()];
    if (!replacement.original.defined()) {
      const TensorDeviceScope placed(weight.cell());
      const QuantizeResult quantized = QuantizeWeight(weight, options);
      replacement = {weight, Variable(quantized.codes), Variable(quantized.scales)};
    }
    weight = replacement.codes;
    scales = replacement.scales;
  }});
}

}  // namespace spool::internal
