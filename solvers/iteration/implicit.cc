#include <spool/graph/control/convergence.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/solvers/iteration/implicit.h>
#include <spool/solvers/iteration/jacobian_form.h>
#include <spool/transforms/custom_gradient.h>

#include <cmath>

namespace spool::internal {

Tensor AsImplicitFunction(const Tensor& x, TensorSpan parameters, Equations equations, AdjointSolver solve) {
  if (parameters.empty()) return x;
  // The solution that this gets depends on the parameters in turn, which is what makes higher orders right.
  auto pullback = [equations = std::move(equations), solve = std::move(solve)](
                      absl::Span<Tensor> given, absl::Span<Tensor> solution, absl::Span<Tensor> g) {
    const auto at_solution = [&](TensorSpan all, absl::Span<Tensor> results) {
      results[0] = equations(solution[0], all);
    };
    const FunctionPtr function = MakeFunction("equations", static_cast<int>(given.size()), 1, at_solution);
    return PullThrough(function, given, Mask(given.size(), true), {-solve(solution[0], given, g[0])}, nullptr);
  };
  return AttachGradient(parameters, {x}, std::move(pullback))[0];
}

AdjointSolver DirectAdjointSolver(const char* function, Equations equations, std::optional<bool> sparse) {
  return [function, equations = std::move(equations), sparse](const Tensor& x, TensorSpan parameters, const Tensor& g) {
    PublicCall call(function, x);
    const ClosedFunction f(call, [&](absl::Span<Tensor> at) { return TensorList{equations(at[0], parameters)}; }, {x});
    const std::unique_ptr<JacobianForm> form = JacobianForm::For(call, f, sparse);
    if (call.failed()) return call.error();
    const Tensor j = form->At(f, x);
    const Tensor u = form->SolveTransposed(j, g);
    const Tensor regular = AllFinite({u}) || !AllFinite({j, g});
    return Requiring(regular, "the solution has no derivative, since the equations are singular there", u);
  };
}

double ToleranceOr(std::optional<double> tolerance, DType dtype) {
  return tolerance.value_or(dtype == DType::kF64 ? 1e-10 : 1e-5);
}

Tensor IsNegligible(const Tensor& step, const Tensor& x, const Tensor& start, double tolerance) {
  return All(Abs(step) <= tolerance * (Abs(x) + std::sqrt(tolerance) * Abs(start)));
}

Tensor ConvergedX(const Solution<Tensor>& solution) {
  return IfConverged(solution.x, solution.converged,
                     "did not converge: after {count} iterations, the norm of its residuals is {figure}. Set "
                     "require_convergence = false for the last iterate",
                     solution.iterations, solution.residual_norm);
}

Solution<TensorList> Unravelled(PublicCall& call, const Solution<Tensor>& solution, const Specs& specs) {
  if (!call.failed()) call.Require(solution.x);
  if (call.failed()) return {TensorList(specs.size(), call.error()), call.error(), call.error(), call.error()};
  return {Unravel(solution.x, specs), solution.residual_norm, solution.iterations, solution.converged};
}

}  // namespace spool::internal
