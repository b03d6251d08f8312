#include <spool/base/message.h>
#include <spool/ops/shape_rules.h>

namespace spool {

absl::Status SameAsInputShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = op.input(0).spec();
  return absl::OkStatus();
}

namespace internal {

absl::Status CheckAxis(const Tensor& x, int64_t axis) {
  return axis >= 0 && axis < x.rank() ? absl::OkStatus() : Invalid("axis ", axis, " is out of range for ", x);
}

absl::Status CheckFloating(const Tensor& x) {
  if (IsComplex(x.dtype())) return Invalid("is not defined for ", x);
  return IsFloating(x.dtype()) ? absl::OkStatus() : Invalid("needs a floating dtype, but got ", x, "; Cast it first");
}

absl::Status CheckDifferentiable(const Tensor& x) { return IsComplex(x.dtype()) ? absl::OkStatus() : CheckFloating(x); }

absl::Status CheckSameDTypes(const AbstractOperation& op) {
  for (int i = 1; i < op.num_inputs(); ++i) {
    if (op.input(i).dtype() == op.input(0).dtype()) continue;
    return Invalid("the dtypes of ", op.input(0), " and ", op.input(i), " differ; Cast one of them");
  }
  return absl::OkStatus();
}

}  // namespace internal
}  // namespace spool
