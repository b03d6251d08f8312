// FindRoot and ConjugateGradient.
#include "tests/under_transforms.h"

namespace spool {
namespace {

Tensor CubeRoot(const Tensor& a) {
  return FindRoot([&](const Tensor& x) { return x * x * x - a; }, OnesLike(a)).x;
}

// The negative second difference, with zeros beyond the ends.
Tensor Laplacian(const Tensor& x) {
  const Tensor padded = Pad(x, {{1, 1}});
  return 2 * x - Slice(padded, 0, 0, -2) - Slice(padded, 0, 2, INT64_MAX);
}

TEST(FindRootTest, HasTheDerivativesOfTheRootToAnyOrder) {
  ExpectSameUnderTransforms(
      CubeRoot, [](const Tensor& a) { return Pow(a, 1.0 / 3); }, F64({8, 0.3}), 1e-10);
  EXPECT_TRUE(Holds(Grad(Grad(Grad(CubeRoot)))(Scalar(8.0)), {}, {10.0 / 27 / 256}, 1e-12));
}

TEST(FindRootTest, GradientsReachVariables) {
  const Variable a(Scalar(8.0));
  EXPECT_TRUE(
      Holds(Grad([&] { return FindRoot([&](const Tensor& x) { return x * x * x - a; }, Scalar(1.0)).x; }, {a})()[0], {},
            {1.0 / 12}, 1e-12));
}

TEST(FindRootTest, ShortensStepsThatOvershootOrLeaveTheDomain) {
  EXPECT_TRUE(Holds(FindRoot([](const Tensor& x) { return Atan(x); }, Scalar(10.0)).x, {}, {0}, 1e-14));
  EXPECT_TRUE(Holds(FindRoot([](const Tensor& x) { return Log(x); }, Scalar(50.0)).x, {}, {1}, 1e-14));
  EXPECT_TRUE(Holds(FindRoot([](const Tensor& x) { return Exp(x) - 1; }, Scalar(3.0f)).x, {}, {0}, 1e-6));
  EXPECT_TRUE(Holds(FindRoot([](const Tensor& x) { return x * x; }, Scalar(1.0)).x, {}, {0}, 1e-12));
  EXPECT_TRUE(Holds(FindRoot([](const Tensor& x) { return 1e-200 * (x * x - 4); }, Scalar(9.0)).x, {}, {2}, 1e-14));
}

TEST(FindRootTest, SolvesALargeSparseSystemAndDifferentiatesIt) {
  // Bratu's problem. Its middle value is 2 log(cosh(t / 4)), where t = sqrt(2 k) cosh(t / 4).
  const int64_t n = 19'999;
  const auto middle = [&](const Tensor& k) {
    const auto equations = [&](const Tensor& u) { return Laplacian(u) * (n + 1) * (n + 1) - k * Exp(u); };
    return Select(FindRoot(equations, Zeros(n, DType::kF64)).x, 0, n / 2);
  };
  const auto exact = [](const Tensor& k) {
    Tensor t = k;
    for (int i = 0; i < 40; ++i) t = Sqrt(2 * k) * Cosh(t / 4);
    return 2 * Log(Cosh(t / 4));
  };
  const auto [value, gradient] = ValueAndGrad(middle)(Scalar(1.0));
  EXPECT_TRUE(Matches(value, exact(Scalar(1.0)), 1e-7));
  EXPECT_TRUE(Matches(gradient, Grad(exact)(Scalar(1.0)), 1e-7));
}

TEST(FindRootTest, AFailureNamesItsExamples) {
  const auto root = [](const Tensor& a) { return FindRoot([&](const Tensor& x) { return x * x - a; }, Scalar(0.7)).x; };
  EXPECT_TRUE(FailsWith(root(Scalar(-1.0)), "FindRoot: did not converge: after "));
  EXPECT_TRUE(FailsWith(Compile(Grad(root))(Scalar(-1.0)), "the norm of its residuals is 1."));
  EXPECT_TRUE(FailsWith(Vmap(root)(F64({4, -1, 9, -2})), "2 of 4 examples failed: 1, 3. The first did not converge"));
  EXPECT_TRUE(FailsWith(Compile(Vmap(Vmap(root)))(F64({4, 1, -9, 2}, {2, 2})), "1 of 4 examples failed: (1, 0)"));
  EXPECT_TRUE(FailsWith(FindRoot([](const Tensor& x) { return Sqrt(x) + 1; }, Scalar(0.0)).x, "did not converge"));
  EXPECT_TRUE(FailsWith(FindRoot([](const Tensor& x) { return Sum(x); }, Ones(2)).x, "has 1 equations for 2 unknowns"));
}

TEST(ConjugateGradientTest, HasTheValueAndDerivativesOfADirectSolve) {
  const auto matrix = [](const Tensor& p) { return Unsqueeze(p, 0) * Unsqueeze(p, 1) + Eye(4, DType::kF64) * Exp(p); };
  for (const bool preconditioned : {false, true}) {
    const auto solved = [&](const Tensor& p) {
      ConjugateGradientOptions options;
      if (preconditioned) options.preconditioner = [&](const Tensor& r) { return r / Exp(p); };
      return ConjugateGradient([&](const Tensor& v) { return MatMul(matrix(p), v); }, Sin(p), options).x;
    };
    ExpectSameUnderTransforms(
        solved, [&](const Tensor& p) { return Solve(matrix(p), Sin(p)); }, Sample(4, 3), 1e-9);
  }
}

TEST(ConjugateGradientTest, TakesAnyScaleAndSaysWhenItFails) {
  for (const double scale : {0.0, 1e-200, 1e200})
    EXPECT_TRUE(Holds(ConjugateGradient(Laplacian, scale * F64({1, 0, 1})).x / (scale == 0 ? 1 : scale), 3,
                      std::vector<double>(3, scale == 0 ? 0 : 1), 1e-12));
  EXPECT_TRUE(FailsWith(ConjugateGradient(Laplacian, Sample(50), {.max_iterations = 3}).x, "after 3 iterations"));
  EXPECT_TRUE(FailsWith(ConjugateGradient([](const Tensor& v) { return -v; }, Sample(5)).x, "did not converge"));
  EXPECT_TRUE(FailsWith(ConjugateGradient([](const Tensor& v) { return Sum(v); }, Sample(5)).x, "gives 1 elements"));
}

}  // namespace
}  // namespace spool
