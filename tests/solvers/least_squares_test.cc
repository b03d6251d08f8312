#include "tests/under_transforms.h"

namespace spool {
namespace {

Tensor Rosenbrock(const Tensor& x) {
  const Tensor head = Slice(x, 0, 0, -1);
  return Concat({10 * (Slice(x, 0, 1, INT64_MAX) - Square(head)), 1 - head});
}

TEST(LeastSquaresTest, FollowsAValleyInEachDtypeDenseOrSparse) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    for (const bool sparse : {false, true}) {
      const auto fit = LeastSquares(Rosenbrock, Cast(F64({-1.2, 1}), dtype), {.sparse = sparse});
      EXPECT_TRUE(Matches(fit.x, Ones(2, dtype), dtype == DType::kF32 ? 1e-5 : 1e-12));
      EXPECT_TRUE(Holds(fit.converged, {}, {1}));
    }
  }
}

TEST(LeastSquaresTest, ChoosesSparseMatricesForManyUnknowns) {
  // Its dense Jacobian would take 6 GB.
  const Tensor start = Full(20'000, 1.2, DType::kF64);
  EXPECT_TRUE(Matches(LeastSquares(Rosenbrock, start).x, OnesLike(start), 1e-9));
}

TEST(LeastSquaresTest, TakesTreesAndUnknownsOfAnyScale) {
  const Tensor t = Linspace(0, 4e6, 30, DType::kF64);
  const Tensor seen = 3e-9 * Exp(-2e-7 * t);
  using Pair = std::pair<Tensor, Tensor>;
  const auto residuals = [&](const Pair& p) { return p.first * Exp(p.second * t) - seen; };
  const Pair p = LeastSquares(residuals, Pair(Scalar(1.0), F64({0}))).x;
  EXPECT_TRUE(Holds(p.first * 1e9, {}, {3}, 1e-9));
  EXPECT_TRUE(Holds(p.second * 1e7, 1, {-2}, 1e-9));
}

// The residuals stay large, so Gauss and Newton's Hessian would give wrong derivatives.
TEST(LeastSquaresTest, DerivativesAreThoseOfTheMinimum) {
  const auto angle = [](const Tensor& point) { return Atan2(Select(point, 0, 1), Select(point, 0, 0)); };
  for (const bool sparse : {false, true}) {
    const auto nearest = [&](const Tensor& point) {
      const auto residuals = [&](const Tensor& a) { return Stack({Cos(a), Sin(a)}) - point; };
      return LeastSquares(residuals, Scalar(0.1), {.sparse = sparse}).x;
    };
    ExpectSameUnderTransforms(nearest, angle, F64({0.9, 1.1}), 1e-7);
  }
}

TEST(LeastSquaresTest, StaysWithinBoundsAndFollowsThem) {
  // With x held at its bound b, y is b^2.
  const auto bounded = [](const Tensor& b) {
    return LeastSquares(Rosenbrock, F64({-1.2, 1}), {.upper = Stack({b, Scalar(kInf)})}).x;
  };
  ExpectSameUnderTransforms(
      bounded,
      [](const Tensor& b) {
        return Stack({b, b * b});
      },
      Scalar(0.5), 1e-7);
  const auto undefined_below = [](const Tensor& x) { return Log(x - 1) + 5; };
  EXPECT_TRUE(Holds(LeastSquares(undefined_below, F64({-3, 9}), {.lower = Scalar(2)}).x, 2, {2, 2}));
}

TEST(LeastSquaresTest, ARobustLossIsLeastAtTheSolution) {
  const Tensor points = F64({0, 0, 1, 0.5, 0.2, -0.3, 0.4, 0.1, 30, -20}, {5, 2});
  const std::pair<RobustLoss, OfTensor> losses[] = {
      {RobustLoss::kHuber, [](const Tensor& s) { return Where(s <= 1, s, 2 * Sqrt(s) - 1); }},
      {RobustLoss::kSoftL1, [](const Tensor& s) { return 2 * (Sqrt(1 + s) - 1); }},
      {RobustLoss::kCauchy, [](const Tensor& s) { return Log1p(s); }}};
  for (const auto& loss : losses) {
    const auto fit = LeastSquares([&](const Tensor& c) { return points - c; }, F64({0, 0}),
                                  {.loss = loss.first, .loss_scale = 0.5, .block_size = 2});
    const auto cost = [&](const Tensor& c) { return 0.25 * Sum(loss.second(Sum(Square((points - c) / 0.5), 1))); };
    EXPECT_TRUE(Holds(Grad(cost)(fit.x), 2, {0, 0}, 1e-6));
    EXPECT_TRUE(Matches(Square(fit.residual_norm), cost(fit.x), 1e-12));
  }
}

TEST(LeastSquaresTest, TheCovarianceOfALineIsTheTextbookOne) {
  const Tensor t = F64({-1, 0, 1, 2});
  const auto line = [&](const Tensor& p) { return Select(p, 0, 0) + Select(p, 0, 1) * t - F64({0, 2, 1, 3}); };
  const auto fit = LeastSquares(line, F64({0, 0}), {.covariance = true});
  EXPECT_TRUE(Holds(fit.x, 2, {1.1, 0.8}, 1e-9));
  EXPECT_TRUE(Holds(fit.covariance, {2, 2}, {0.27, -0.09, -0.09, 0.18}, 1e-9));
}

TEST(LeastSquaresTest, CopesWithUnknownsThatTheResidualsDoNotSettle) {
  const auto sum = [](const Tensor& x) { return Sum(Slice(x, 0, 0, 2)) - 4; };
  EXPECT_TRUE(Holds(LeastSquares(sum, F64({0, 0, 7})).x, 3, {2, 2, 7}, 1e-6));
  const auto first = [&](const Tensor& k) {
    return Sum(LeastSquares([&](const Tensor& x) { return sum(x) + k; }, F64({0, 0})).x);
  };
  EXPECT_TRUE(FailsWith(Grad(first)(Scalar(1.0)), "the equations are singular"));
}

TEST(LeastSquaresTest, AFailureSaysHowFarItGot) {
  EXPECT_TRUE(FailsWith(LeastSquares(Rosenbrock, F64({-1.2, 1}), {.max_iterations = 2}).x,
                        "LeastSquares: did not converge: after 2 iterations, the norm of its residuals is "));
  const auto last = LeastSquares(Rosenbrock, F64({-1.2, 1}), {.max_iterations = 2, .require_convergence = false});
  EXPECT_TRUE(Holds(last.converged, {}, {0}));
  EXPECT_TRUE(Matches(last.residual_norm, Norm(Rosenbrock(last.x))));
  EXPECT_TRUE(FailsWith(LeastSquares([](const Tensor& x) { return Log(x); }, F64({-1})).x, "residuals is nan"));
  // The cost falls all the way to the edge of the domain.
  const auto edge = [](const Tensor& x) { return Where(x > 1, x, kNan); };
  EXPECT_TRUE(FailsWith(LeastSquares(edge, F64({2})).x, "did not converge"));
}

TEST(LeastSquaresTest, RefusesBadArguments) {
  const Tensor x = F64({1, 2});
  EXPECT_TRUE(FailsWith(LeastSquares(Rosenbrock, x, {.lower = x, .upper = -x}).x, "a lower bound is not below"));
  EXPECT_TRUE(FailsWith(LeastSquares(Rosenbrock, x, {.lower = Zeros(3)}).x, "LeastSquares"));
  EXPECT_TRUE(FailsWith(LeastSquares(Rosenbrock, x, {.tolerance = 0}).x, "tolerance must be positive"));
  EXPECT_TRUE(FailsWith(LeastSquares(Rosenbrock, x, {.loss = RobustLoss::kHuber, .block_size = 3}).x, "blocks of 3"));
  EXPECT_TRUE(FailsWith(LeastSquares(Rosenbrock, x, {.covariance = true}).x, "a covariance needs more residuals"));
  EXPECT_TRUE(FailsWith(LeastSquares([&](const Tensor& p) { return p - x; }, Zeros(2)).x, "must keep the dtype f32"));
  EXPECT_TRUE(FailsWith(LeastSquares([&](const Tensor& p) { return p - x; }, F64({1, 2, 3})).x, "Sub"));
}

}  // namespace
}  // namespace spool
