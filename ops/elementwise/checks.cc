#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/strided_handle.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>

namespace spool {
namespace {

absl::Status AssertShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  if (op.input(0).dtype() != DType::kBool) return internal::Invalid("needs bools, but got ", op.input(0));
  return SameAsInputShape(op, outputs);
}

absl::Status AllFiniteShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  for (int i = 0; i < op.num_inputs(); ++i) SPOOL_RETURN_IF_ERROR(internal::CheckDifferentiable(op.input(i)));
  outputs[0] = {DType::kBool, {}};
  return absl::OkStatus();
}

// Zero times a finite number is zero, and times any other is NaN.
void DecomposeAllFinite(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  Tensor total = Sum(op.input(0) * 0);
  for (int i = 1; i < op.num_inputs(); ++i) total += Sum(op.input(i) * 0);
  outputs[0] = total == 0;
}

}  // namespace

// (bools) -> the same, or an error unless they all hold.
constinit const OpDef ops::kAssert{.name = "Assert",
                                   .id = kAssertId,
                                   .attrs = {&attr::kMessage, &attr::kUnanimous},
                                   .shape_rule = AssertShape,
                                   .batching = internal::OneMoreAxis};

// (floating tensors) -> whether all their elements are finite.
constinit const OpDef ops::kAllFinite{.name = "AllFinite",
                                      .id = kAllFiniteId,
                                      .op_class = OpClass::kFused,
                                      .inputs = {1, Arity::kAny},
                                      .shape_rule = AllFiniteShape,
                                      .decomposition = DecomposeAllFinite,
                                      .for_complex = internal::OnPairs};

namespace internal {

Tensor Assert(const Tensor& condition, std::string_view message, bool unanimous) {
  // The op would allocate a copy of the message in every eager step.
  const auto* known = condition.device() == Device::Cpu() ? dyn_cast<StridedHandle>(condition.handle()) : nullptr;
  if (known != nullptr && known->spec() == TensorSpec{DType::kBool, {}} && *static_cast<const bool*>(known->data()))
    return condition;
  return OpCall(ops::kAssert, condition)
      .Set(attr::kMessage, std::string(message))
      .Set(attr::kUnanimous, unanimous)
      .Run();
}

Tensor Requiring(const Tensor& condition, std::string_view message, const Tensor& x) {
  return Where(Assert(condition, message), x, false);
}

Tensor AllFinite(absl::Span<const Tensor> tensors) {
  size_t count = 1;
  while (count < tensors.size() && tensors[count].device() == tensors[0].device()) ++count;
  Tensor finite = OpCall(ops::kAllFinite).AddAll(tensors.first(count)).Run();
  if (count == tensors.size() || CarriesError(finite)) return finite;
  return finite && ToDevice(AllFinite(tensors.subspan(count)), finite.device());
}

Tensor CastWithinRange(const Tensor& x, DType dtype, const std::string& subject) {
  Tensor converted = Cast(x, dtype);
  if (!IsFloating(x.dtype()) || Promote(x.dtype(), dtype) == dtype) return converted;
  return Requiring(IsFinite(converted) || !IsFinite(x), Text(subject, " has a value that is too large for ", dtype),
                   converted);
}

}  // namespace internal
}  // namespace spool
