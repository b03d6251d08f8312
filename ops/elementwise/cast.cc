#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>

#include <absl/cleanup/cleanup.h>

namespace spool {
namespace {

absl::Status CastShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = {op.attr(attr::kDType), op.input(0).shape()};
  return absl::OkStatus();
}

absl::Status StraightThroughShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  if (op.input(0).spec() != op.input(1).spec())
    return internal::Invalid(op.input(1), " cannot stand for ", op.input(0));
  return SameAsInputShape(op, outputs);
}

}  // namespace

constinit const OpDef ops::kCast{.name = "Cast",
                                 .id = kCastId,
                                 .op_class = OpClass::kLinear,
                                 .attrs = {&attr::kDType},
                                 .shape_rule = CastShape,
                                 .batching = internal::OneMoreAxis};

constinit const OpDef ops::kToDevice{.name = "ToDevice",
                                     .id = kToDeviceId,
                                     .op_class = OpClass::kLinear,
                                     .attrs = {&attr::kDevice, &attr::kSource, &attr::kTransposed},
                                     .shape_rule = SameAsInputShape,
                                     .batching = internal::OneMoreAxis,
                                     .takes_complex = true};

constinit const OpDef ops::kStopGradient{.name = "StopGradient",
                                         .id = kStopGradientId,
                                         .shape_rule = SameAsInputShape,
                                         .view = internal::SameLayoutView,
                                         .batching = internal::OneMoreAxis,
                                         .takes_complex = true};

// (value, carrier) -> the value, with the derivatives of the carrier.
constinit const OpDef ops::kStraightThrough{.name = "StraightThrough",
                                            .id = kStraightThroughId,
                                            .op_class = OpClass::kElementwise,
                                            .inputs = 2,
                                            .shape_rule = StraightThroughShape,
                                            .view = internal::SameLayoutView,
                                            .batching = internal::OneMoreAxis,
                                            .takes_complex = true};

Tensor Cast(const Tensor& x, DType dtype) {
  if (x.defined() && x.dtype() == dtype) return x;
  if (IsComplex(dtype) || IsComplex(x.dtype())) [[unlikely]] {
    return internal::CastComplex(x, dtype);
  }
  return OpCall(ops::kCast, x).Set(attr::kDType, dtype).Run();
}

Tensor internal::CastWithHints(const Tensor& x, DType dtype, const CastHints& hints) {
  const absl::Cleanup restore = [outer = std::exchange(ambient.cast_hints, hints)] { ambient.cast_hints = outer; };
  return Cast(x, dtype);
}

Tensor ToDevice(const Tensor& x, Device device) { return internal::CopyToDevice(x, device, /*transposed=*/false); }

Tensor internal::CopyToDevice(const Tensor& x, Device device, bool transposed) {
  if (device && x.device() == device) return x;
  const Device source = x.device() ? x.device() : CurrentContext().DefaultDevice();
  return OpCall(ops::kToDevice, x)
      .Set(attr::kDevice, std::string(device.name()))
      .Set(attr::kSource, std::string(source.name()))
      .Set(attr::kTransposed, transposed)
      .Run();
}

Tensor StopGradient(const Tensor& x) { return OpCall(ops::kStopGradient, x).Run(); }

}  // namespace spool
