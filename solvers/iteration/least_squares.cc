#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/factorisation.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/statistics.h>
#include <spool/solvers/iteration/implicit.h>
#include <spool/solvers/iteration/levenberg_marquardt.h>
#include <spool/solvers/least_squares.h>
#include <spool/tape/grad.h>

namespace spool::internal {
namespace {

constexpr char kLeastSquaresName[] = "LeastSquares";

// loss(s) / s, in forms that have all their derivatives at 0.
Tensor LossOverSquare(RobustLoss loss, const Tensor& s) {
  if (loss == RobustLoss::kSoftL1) return 2 / (Sqrt(1 + s) + 1);
  const double limit = loss == RobustLoss::kHuber ? 1 : 0.01;
  const Tensor far = Where(s > limit, s, 1);
  if (loss == RobustLoss::kHuber) return (2 * Sqrt(far) - 1) / far;
  const Tensor near = Where(s > limit, 0, s);
  Tensor series = ZerosLike(s);
  for (int k = 9; k > 0; --k) series = 1.0 / k - near * series;
  return Where(s > limit, Log1p(far) / far, series);
}

// Residuals whose squares add up to the losses, so that nothing else need know of those.
Tensor Robustified(const Tensor& residuals, const LeastSquaresOptions& options) {
  if (residuals.size() % options.block_size != 0) {
    return PublicCall(kLeastSquaresName, residuals)
        .Refuse("cannot cut ", residuals.size(), " residuals into blocks of ", options.block_size);
  }
  const Tensor blocks = Reshape(residuals, {residuals.size() / options.block_size, options.block_size});
  return blocks * Sqrt(LossOverSquare(options.loss, Sum(Square(blocks / options.loss_scale), 1, kKeep)));
}

Box BoxOf(PublicCall& call, const LeastSquaresOptions& options, const Tensor& like) {
  if (!options.lower.defined() && !options.upper.defined()) return {};
  const auto vector = [&](const Tensor& bound, double otherwise) {
    return Flatten(bound.defined() ? BroadcastTo(Cast(bound, like.dtype()), like.shape()) : FullLike(like, otherwise));
  };
  Box box{vector(options.lower, -INFINITY), vector(options.upper, INFINITY)};
  box.lower = Requiring(box.lower <= box.upper, "a lower bound is not below its upper bound", box.lower);
  call.Require(box.lower);
  return box;
}

Tensor CostGradient(const ClosedFunction& f, const Tensor& x) {
  return Grad([&](const Tensor& at) { return Sum(Square(f(at))) / 2; })(x);
}

// At a minimum the gradient is zero, but for the unknowns that a bound holds, which follow that bound.
Tensor AsMinimum(const Tensor& x, const ClosedFunction& f, const Box& box, std::optional<bool> sparse) {
  TensorList parameters = f.parameters();
  const size_t own = parameters.size();
  if (box.lower.defined()) {
    const Tensor on_lower = x <= box.lower;
    const Tensor held = on_lower || x >= box.upper;
    parameters.insert(parameters.end(), {held, Where(held, Where(on_lower, box.lower, box.upper), 0)});
  }
  const Equations equations = [bare = f.With({}), own](const Tensor& at, TensorSpan all) {
    const Tensor gradient = CostGradient(bare.With(all.first(own)), at);
    return all.size() == own ? gradient : Where(all[own], at - all[own + 1], gradient);
  };
  return AsImplicitFunction(x, parameters, equations, DirectAdjointSolver(kLeastSquaresName, equations, sparse));
}

Tensor CovarianceAt(PublicCall& call, const ClosedFunction& f, const Tensor& x, const Tensor& norm) {
  const std::unique_ptr<JacobianForm> dense = JacobianForm::For(call, f, /*sparse=*/false);
  const Tensor root = SolveTriangular(Qr(dense->At(f, x)).r, Eye(x.size(), x.dtype()), {.upper = true});
  return MatMul(root, Transpose(root)) * (Square(norm) / (f.num_results() - x.size()));
}

}  // namespace

LeastSquaresSolution<TensorList> FlatLeastSquares(FlatFunction residuals, absl::Span<const Tensor> start,
                                                  const LeastSquaresOptions& options) {
  PublicCall call(kLeastSquaresName);
  const Tensor x = RavelUnknowns(call, start);
  CheckPositive(call, "tolerance", options.tolerance);
  CheckPositive(call, "loss_scale", options.loss_scale);
  CheckPositive(call, "block_size", static_cast<double>(options.block_size));
  const Box box = BoxOf(call, options, start.size() == 1 ? start[0] : x);
  const bool robust = options.loss != RobustLoss::kNone && !call.failed();
  const auto with_loss = [&](absl::Span<Tensor> at) { return TensorList{Robustified(Ravel(residuals(at)), options)}; };
  const ClosedFunction f(call, robust ? FlatFunction(with_loss) : residuals, start);
  if (options.covariance && f.num_results() <= x.size())
    call.Refuse("a covariance needs more residuals than the ", x.size(), " unknowns, but there are ", f.num_results());
  const std::unique_ptr<JacobianForm> form = JacobianForm::For(call, f, options.sparse);
  if (call.failed()) return {Unravelled(call, {}, SpecsOf(start)), call.error()};

  const Box frozen_box = box.lower.defined() ? Box{StopGradient(box.lower), StopGradient(box.upper)} : box;
  Solution<Tensor> solution = LevenbergMarquardt(f.Frozen(), *form, StopGradient(x), frozen_box,
                                                 ToleranceOr(options.tolerance, x.dtype()), options.max_iterations);
  solution.x = AsMinimum(options.require_convergence ? ConvergedX(solution) : solution.x, f, box, options.sparse);
  solution.residual_norm = Norm(f(solution.x));
  const Tensor covariance =
      options.covariance ? CovarianceAt(call, f, solution.x, solution.residual_norm) : Zeros({0, 0}, x.dtype());
  return {Unravelled(call, solution, SpecsOf(start)), covariance};
}

}  // namespace spool::internal
