#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>

namespace spool {
namespace {

absl::Status CastShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = {op.attr(attr::kDType), op.input(0).shape()};
  return absl::OkStatus();
}

}  // namespace

constinit const OpDef ops::kCast{
    .name = "Cast", .id = kCastId, .op_class = OpClass::kLinear, .attrs = {&attr::kDType}, .shape_rule = CastShape};

constinit const OpDef ops::kStopGradient{
    .name = "StopGradient", .id = kStopGradientId, .shape_rule = SameAsInputShape, .view = SameLayoutView};

Tensor Cast(const Tensor& x, DType dtype) {
  if (x.defined() && x.dtype() == dtype) return x;
  return OpCall(ops::kCast, x).Set(attr::kDType, dtype).Run();
}

Tensor StopGradient(const Tensor& x) { return OpCall(ops::kStopGradient, x).Run(); }

}  // namespace spool
