#include <spool/graph/control_flow.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/statistics.h>
#include <spool/solvers/conjugate_gradient.h>
#include <spool/solvers/iteration/implicit.h>
#include <spool/transforms/custom_gradient.h>

namespace spool::internal {
namespace {

struct KrylovState {
  Tensor x;
  Tensor residual;
  Tensor direction;
  // The residual times its preconditioned self. It is NaN once a matrix has turned out not to be positive definite.
  Tensor energy;
  Tensor iterations;

  auto Fields() { return std::tie(x, residual, direction, energy, iterations); }
};

// The solver of its own derivatives is the same one, since the matrix is symmetric.
struct LinearSystem {
  // The product's, and then the preconditioner's.
  TensorList Parameters() const { return Joined({product.parameters(), preconditioner.parameters()}); }
  LinearSystem With(TensorSpan parameters) const {
    const size_t own = product.function()->num_inputs() - 1;
    const Parts parts(parameters, {parameters.empty() ? 0 : own});
    return {product.With(parts[0]), preconditioner.With(parts[1]), tolerance, max_iterations, require_convergence};
  }

  Solution<Tensor> Iterate(const Tensor& b) const {
    // The squares of a very large or very small b would leave the float range.
    const Tensor norm = Norm(b);
    const Tensor unit = b / Where(norm == 0, 1, norm);
    const auto solved = [&](const KrylovState& s) { return Sum(Square(s.residual)) <= tolerance * tolerance; };
    const auto goes_on = [&](const KrylovState& s) {
      return !solved(s) && s.energy > 0 && s.iterations < max_iterations;
    };
    const auto iterate = [&](const KrylovState& s) {
      const Tensor image = product(s.direction);
      const Tensor curvature = Sum(s.direction * image);
      const Tensor length = Where(curvature > 0, s.energy / curvature, 0);
      const Tensor residual = s.residual - length * image;
      const Tensor preconditioned = preconditioner(residual);
      const Tensor energy = Where(curvature > 0, Sum(residual * preconditioned), NAN);
      return KrylovState{s.x + length * s.direction, residual, preconditioned + (energy / s.energy) * s.direction,
                         energy, s.iterations + 1};
    };
    const Tensor first = preconditioner(unit);
    const KrylovState last =
        While(goes_on, iterate, KrylovState{ZerosLike(b), unit, first, Sum(unit * first), Scalar<int64_t>(0)});
    return {norm * last.x, norm * Norm(last.residual), last.iterations, solved(last)};
  }

  Solution<Tensor> Solve(const Tensor& b) const {
    const PublicCall call("ConjugateGradient", b);
    const TensorList parameters = Parameters();
    Solution<Tensor> solution = With(Detached(parameters)).Iterate(StopGradient(b));
    if (require_convergence) solution.x = ConvergedX(solution);
    const LinearSystem bare = With({});
    solution.x = AsImplicitFunction(
        solution.x, Joined({{b}, parameters}),
        [bare](const Tensor& x, TensorSpan all) { return bare.With(all.subspan(1)).product(x) - all[0]; },
        [bare](const Tensor&, TensorSpan all, const Tensor& g) { return bare.With(all.subspan(1)).Solve(g).x; });
    return solution;
  }

  ClosedFunction product;
  ClosedFunction preconditioner;
  double tolerance;
  int64_t max_iterations;
  bool require_convergence;
};

}  // namespace

Solution<TensorList> FlatConjugateGradient(FlatFunction product, absl::Span<const Tensor> b,
                                           const ConjugateGradientOptions& options) {
  PublicCall call("ConjugateGradient");
  const Tensor vector = RavelUnknowns(call, b);
  CheckPositive(call, "tolerance", options.tolerance);
  const auto precondition = [&](absl::Span<Tensor> r) {
    return TensorList{options.preconditioner ? options.preconditioner(r[0]) : r[0]};
  };
  const LinearSystem system{{call, product, b},
                            {call, precondition, {b.size() == 1 ? b[0] : vector}},
                            ToleranceOr(options.tolerance, vector.dtype()),
                            options.max_iterations.value_or(10 * vector.size()),
                            options.require_convergence};
  for (const ClosedFunction* f : {&system.product, &system.preconditioner}) {
    if (f->num_results() != vector.size())
      call.Refuse("a function gives ", f->num_results(), " elements for the ", vector.size(), " of b");
  }
  return Unravelled(call, call.failed() ? Solution<Tensor>() : system.Solve(vector), SpecsOf(b));
}

}  // namespace spool::internal
