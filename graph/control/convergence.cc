#include <spool/abstract/op_call.h>
#include <spool/backends/cpu/kernel.h>
#include <spool/base/message.h>
#include <spool/gradients/rule.h>
#include <spool/graph/control/convergence.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/logic.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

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

// "3", or "(1, 3)" for an example of nested Vmaps.
std::string ExampleName(const Shape& shape, int64_t position) {
  std::string name;
  for (int axis = shape.size() - 1; axis >= 0; position /= shape[axis--])
    name = absl::StrCat(axis > 0 ? ", " : "", position % shape[axis], name);
  return shape.size() > 1 ? absl::StrCat("(", name, ")") : name;
}

absl::Status CheckConvergedKernel(const CpuKernelCall& call) {
  constexpr int kMostListed = 8;
  const Shape& shape = call.input(0).spec().shape;
  const absl::Span<const bool> converged(call.in<bool>(0), shape.Product());
  std::ranges::copy(converged, call.out<bool>());
  const int64_t first = std::ranges::find(converged, false) - converged.begin();
  if (first == std::ssize(converged)) return absl::OkStatus();

  const std::string message = absl::StrReplaceAll(
      call.attr(attr::kMessage),
      {{"{count}", absl::StrCat(call.in<int64_t>(1)[first])}, {"{figure}", absl::StrCat(call.in<double>(2)[first])}});
  if (shape.empty()) return absl::FailedPreconditionError(message);
  std::string names;
  int64_t failed = 0;
  for (int64_t i = first; i < std::ssize(converged); ++i) {
    if (!converged[i] && ++failed <= kMostListed) absl::StrAppend(&names, i > first ? ", " : "", ExampleName(shape, i));
  }
  return absl::FailedPreconditionError(absl::StrCat(failed, " of ", converged.size(), " examples failed: ", names,
                                                    failed > kMostListed ? " and more" : "", ". The first ", message));
}

// For code that has no way to write out numbers.
void AssertConverged(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  outputs[0] = Assert(op.input(0), "did not converge");
}

bool BatchConverged(const BatchedOp& op, absl::Span<Tensor> outputs) {
  outputs[0] = OpCall(op.def(), op.Expanded(0), op.Expanded(1), op.Expanded(2)).SetAll(op.attrs()).Run();
  return true;
}

constexpr CpuKernel kConvergedKernel{.run = CheckConvergedKernel};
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
