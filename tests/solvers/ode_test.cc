#include "tests/under_transforms.h"

namespace spool {
namespace {

// y' = y cos(t), whose solution is y(0) exp(sin(t)).
Tensor Swelling(const Tensor& t, const Tensor& y) { return y * Cos(t); }

Tensor Robertson(const Tensor& k, const Tensor& y) {
  const std::vector<Tensor> c = Unstack(y);
  const Tensor first = Select(k, 0, 0) * c[0] - Select(k, 0, 2) * c[1] * c[2];
  const Tensor second = Select(k, 0, 1) * Square(c[1]);
  return Stack({-first, first - second, second});
}

TEST(OdeSolveTest, EachMethodReachesItsOrder) {
  const auto rate = [](const Tensor& t, const Tensor& y) { return -Square(y) * Cos(t); };
  for (const auto& order :
       {std::pair(OdeMethod::kRungeKutta4, 4), {OdeMethod::kRosenbrock, 4}, {OdeMethod::kDormandPrince, 5}}) {
    const auto error = [&](double step) {
      const Tensor y = OdeSolve(rate, Scalar(1.0), F64({0, 1}), {.method = order.first, .step_size = step}).y;
      return std::abs(Values(y)[1] - 1 / (1 + std::sin(1.0)));
    };
    EXPECT_GT(std::log2(error(1.0 / 40) / error(1.0 / 80)), order.second - 0.2);
  }
}

TEST(OdeSolveTest, LeastSquaresFindsItsRate) {
  const Tensor times = Linspace(0, 2, 5, DType::kF64);
  const auto residuals = [&](const Tensor& k) {
    const auto rate = [&](const Tensor&, const Tensor& y) { return -k * y; };
    return OdeSolve(rate, Scalar(1.0), times, {.relative_tolerance = 1e-9}).y - Exp(-0.7 * times);
  };
  EXPECT_TRUE(Holds(LeastSquares(residuals, Scalar(2.0)).x, {}, {0.7}, 1e-7));
}

TEST(OdeSolveTest, InterpolatesBetweenStepsInEitherDirection) {
  for (const OdeMethod method : {OdeMethod::kDormandPrince, OdeMethod::kRosenbrock}) {
    for (const double end : {9.0, -5.0}) {
      const Tensor times = Linspace(2, end, 500, DType::kF64);
      const auto solution = OdeSolve(Swelling, Exp(Sin(Scalar(2.0))), times, {.method = method});
      EXPECT_TRUE(Matches(solution.y, Exp(Sin(times)), 2e-5));
      EXPECT_TRUE(
          Matches(solution.steps, OdeSolve(Swelling, Exp(Sin(Scalar(2.0))), F64({2, end}), {.method = method}).steps));
    }
  }
  EXPECT_TRUE(Holds(OdeSolve(Swelling, F64({3, 4}), F64({1})).y, {1, 2}, {3, 4}));
  EXPECT_TRUE(Holds(OdeSolve(Swelling, Scalar(1.0f), Arange(2)).y, 2, {1, std::exp(std::sin(1.0))}, 1e-4));
}

TEST(OdeSolveTest, DerivativesReachTheStateTheTimesAndWhatIsCaptured) {
  const auto exact = [](const Tensor& p) {
    const std::vector<Tensor> v = Unstack(p);
    return v[0] * Exp(v[1] * (Sin(Slice(p, 0, 2, 5)) - Sin(v[2])));
  };
  for (const OdeOptions& options :
       {OdeOptions{.relative_tolerance = 1e-8}, OdeOptions{.method = OdeMethod::kRungeKutta4, .step_size = 0.01}}) {
    const auto solved = [&](const Tensor& p) {
      const auto rate = [&](const Tensor& t, const Tensor& y) { return Select(p, 0, 1) * Swelling(t, y); };
      return OdeSolve(rate, Select(p, 0, 0), Slice(p, 0, 2, 5), options).y;
    };
    ExpectSameUnderTransforms(solved, exact, F64({1.5, 0.7, 0.1, 0.456, 0.789}), 1e-4);
  }
}

TEST(OdeSolveTest, DerivativesAreRightWhereTheStateStandsStill) {
  using Pair = std::pair<Tensor, Tensor>;
  const auto pendulum = [](const Tensor&, const Pair& s) { return Pair(s.second, -Sin(s.first)); };
  const auto angle = [&](const Tensor& start) {
    return Select(OdeSolve(pendulum, Pair(start, Scalar(0.0)), F64({0, 20})).y.first, 0, 1);
  };
  EXPECT_TRUE(Holds(Compile(Grad(angle))(Scalar(0.0)), {}, {std::cos(20.0)}, 1e-3));
  const auto forced = [](const Tensor& a) {
    return Select(OdeSolve([&](const Tensor& t, const Tensor&) { return a * Cos(9 * t); }, Scalar(1.0), F64({0, 5})).y,
                  0, 1);
  };
  EXPECT_TRUE(Holds(Grad(forced)(Scalar(0.0)), {}, {std::sin(45.0) / 9}, 1e-4));
}

TEST(OdeSolveTest, SolvesRobertsonsStiffProblemAndDifferentiatesIt) {
  const auto solve = [](const Tensor& scales, double tolerance) {
    const Tensor k = scales * F64({0.04, 3e7, 1e4});
    return OdeSolve([&](const Tensor&, const Tensor& y) { return Robertson(k, y); }, F64({1, 0, 0}), F64({0, 40, 1e5}),
                    {.method = OdeMethod::kRosenbrock, .relative_tolerance = tolerance});
  };
  const Tensor ones = F64({1, 1, 1});
  const auto solution = solve(ones, 1e-6);
  EXPECT_LT(Values(solution.steps)[0], 2000);
  // From Hairer and Wanner's tables.
  EXPECT_TRUE(Holds(Select(solution.y, 1, 0), 3, {1, 0.7158270687, 0.01786592114}, 1e-6));
  const auto last = Compile([&](const Tensor& scales) { return Select(Flatten(solve(scales, 1e-10).y), 0, 6); });
  std::vector<Tensor> differences;
  for (const Tensor& step : Unstack(1e-4 * Eye(3, DType::kF64)))
    differences.push_back((last(ones + step) - last(ones - step)) / 2e-4);
  const auto coarse = [&](const Tensor& scales) { return Select(Flatten(solve(scales, 1e-6).y), 0, 6); };
  EXPECT_TRUE(Matches(Compile(Grad(coarse))(ones), Stack(differences), 1e-6));
}

TEST(OdeSolveTest, AFailureSaysHowFarItGot) {
  const auto blow_up = [](const Tensor&, const Tensor& y) { return y * y; };
  const auto solved = [&](const Tensor& start) { return OdeSolve(blow_up, start, F64({0, 0.5, 2})).y; };
  EXPECT_TRUE(FailsWith(solved(Scalar(1.0)), "OdeSolve: stopped at t = 1 after"));
  EXPECT_TRUE(FailsWith(Compile(Vmap(solved))(F64({0.1, 1})), "1 of 2 examples failed: 1."));
  EXPECT_TRUE(FailsWith(OdeSolve(blow_up, Scalar(1.0), F64({0, 9}), {.step_size = 0.5}).y, "stopped at t = "));
  const auto last = OdeSolve(Swelling, Scalar(1.0), F64({0, 100}), {.max_steps = 5, .require_convergence = false});
  EXPECT_TRUE(Holds(last.converged, {}, {0}));
  EXPECT_TRUE(Matches(Select(last.y, 0, 1), Exp(Sin(last.reached)), 1e-5));
}

TEST(OdeSolveTest, RefusesBadArguments) {
  const Tensor y = F64({1, 2});
  EXPECT_TRUE(FailsWith(OdeSolve(Swelling, y, F64({0, 2, 1})).y, "only rise or only fall"));
  EXPECT_TRUE(FailsWith(OdeSolve(Swelling, y, F64({0, kInf})).y, "must be finite"));
  EXPECT_TRUE(FailsWith(OdeSolve(Swelling, y, Scalar(1.0)).y, "must be a vector"));
  EXPECT_TRUE(FailsWith(OdeSolve(Swelling, y, y, {.method = OdeMethod::kRungeKutta4}).y, "needs a step_size"));
  EXPECT_TRUE(
      FailsWith(OdeSolve([](const Tensor& t, const Tensor&) { return t; }, y, y).y, "the rate of f64[2] is f64[]"));
}

}  // namespace
}  // namespace spool
