#include <spool/graph/control_flow.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/statistics.h>
#include <spool/solvers/find_root.h>
#include <spool/solvers/iteration/implicit.h>
#include <spool/solvers/iteration/jacobian_form.h>

namespace spool::internal {
namespace {

struct NewtonState {
  Tensor x;
  Tensor residuals;
  // Newton's step from x, and how much of it is to be tried.
  Tensor step;
  Tensor fraction;
  // Whether a change of x within the tolerance would account for the residuals.
  Tensor near;
  Tensor iterations;
  Tensor converged;

  auto Fields() { return std::tie(x, residuals, step, fraction, near, iterations, converged); }
};

Solution<Tensor> Newton(const ClosedFunction& f, const JacobianForm& form, const Tensor& start,
                        const FindRootOptions& options) {
  const double tolerance = ToleranceOr(options.tolerance, start.dtype());
  const Tensor first = f(start);
  const Tensor floor = tolerance * Minimum(Max(Abs(first)), 1);
  const auto state_at = [&](const Tensor& x, const Tensor& residuals, const Tensor& iterations) {
    const Tensor j = form.At(f, x);
    const Tensor near = All(Abs(residuals) <= tolerance * form.Times(Abs(j), Abs(x)) + floor && IsFinite(residuals));
    const Tensor solved = All(residuals == 0);
    // Where a slope is infinite, the step is 0 and says nothing.
    const Tensor step = Where(All(IsFinite(j)), -form.Solve(j, residuals), NAN);
    return NewtonState{x, residuals, step, OnesLike(floor), near, iterations, solved};
  };

  const auto goes_on = [&](const NewtonState& s) {
    return !s.converged && s.iterations < options.max_iterations && All(IsFinite(s.step)) &&
           s.fraction > EpsilonOf(start.dtype());
  };
  const auto iterate = [&](NewtonState s) {
    const Tensor x = s.x + s.fraction * s.step;
    const Tensor residuals = f(x);
    const Tensor better = Norm(residuals) < (1 - 1e-4 * s.fraction) * Norm(s.residuals);
    // Rounding in `f` can keep the steps from getting any smaller.
    const Tensor done = IsNegligible(s.step, s.x, start, tolerance) || (s.near && !better);
    s.iterations += 1;
    s.fraction /= 2;
    NewtonState next = Cond(
        better, [&] { return state_at(x, residuals, s.iterations); }, [&] { return s; });
    next.converged = next.converged || done;
    return next;
  };
  const NewtonState last = While(goes_on, iterate, state_at(start, first, Scalar<int64_t>(0)));
  return {last.x, Norm(last.residuals), last.iterations, last.converged};
}

}  // namespace

Solution<TensorList> FlatFindRoot(FlatFunction flat, absl::Span<const Tensor> start, const FindRootOptions& options) {
  PublicCall call("FindRoot");
  const Tensor x = RavelUnknowns(call, start);
  CheckPositive(call, "tolerance", options.tolerance);
  const ClosedFunction f(call, flat, start);
  if (f.num_results() != x.size())
    call.Refuse("has ", f.num_results(), " equations for ", x.size(), " unknowns. LeastSquares takes any number");
  const std::unique_ptr<JacobianForm> form = JacobianForm::For(call, f, options.sparse);
  if (call.failed()) return Unravelled(call, {}, SpecsOf(start));

  Solution<Tensor> solution = Newton(f.Frozen(), *form, StopGradient(x), options);
  if (options.require_convergence) solution.x = ConvergedX(solution);
  const Equations equations = [bare = f.With({})](const Tensor& at, TensorSpan all) { return bare.With(all)(at); };
  solution.x = AsImplicitFunction(solution.x, f.parameters(), equations,
                                  DirectAdjointSolver("FindRoot", equations, options.sparse));
  return Unravelled(call, solution, SpecsOf(start));
}

}  // namespace spool::internal
