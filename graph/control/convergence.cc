#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/gradients/rule.h>
#include <spool/graph/control/convergence.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/logic.h>

namespace spool {
namespace internal {
namespace {

absl::Status ConvergedShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Shape& shape = op.input(0).shape();
  outputs[0] = {DType::kBool, shape};
  const bool fit = op.input(0).spec() == outputs[0] && op.input(1).spec() == TensorSpec{DType::kI64, shape} &&
                   op.input(2).spec() == TensorSpec{DType::kF64, shape};
  return fit ? absl::OkStatus() : Invalid("needs bools, counts and figures of one shape");
}

// For code that has no way to write out numbers.
void AssertConverged(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  outputs[0] = Assert(op.input(0), "did not converge");
}

bool BatchConverged(const BatchedOp& op, absl::Span<Tensor> outputs) {
  outputs[0] = OpCall(op.def(), op.Expanded(0), op.Expanded(1), op.Expanded(2)).SetAll(op.attrs()).Run();
  return true;
}

constexpr GradientRule kConvergedRule = GradientRule::NotDifferentiable();

}  // namespace

Tensor IfConverged(const Tensor& x, const Tensor& converged, const std::string& message, const Tensor& count,
                   const Tensor& figure) {
  OpCall check(ops::kCheckConverged, converged, count, Cast(figure, DType::kF64));
  return Where(check.Set(attr::kMessage, message).Run(), x, false);
}

}  // namespace internal

constinit const OpDef ops::kCheckConverged{.name = "CheckConverged",
                                           .inputs = 3,
                                           .attrs = {&attr::kMessage},
                                           .shape_rule = internal::ConvergedShape,
                                           .decomposition = internal::AssertConverged,
                                           .cpu_kernel = &internal::kConvergedKernel,
                                           .gradient = &internal::kConvergedRule,
                                           .batching = internal::BatchConverged};

}  // namespace spool
