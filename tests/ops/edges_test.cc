// Inputs of the kinds in reference/edge.jsonl, for the other ops that can meet them.
#include <numbers>

#include "tests/expect.h"

namespace spool {
namespace {

using Unary = Tensor (*)(const Tensor&);

Tensor Slope(Unary f, const Tensor& x) {
  return Grad([&](const Tensor& at) { return Sum(f(at)); })(x);
}

TEST(EdgesTest, SlopesSurviveInTheTails) {
  const struct {
    Unary f;
    double x;
    double slope;
  } cases[] = {
      {[](const Tensor& x) { return Expm1(x); }, -50, std::exp(-50)},
      {[](const Tensor& x) { return Elu(x); }, -50, std::exp(-50)},
      {[](const Tensor& x) { return LogSigmoid(x); }, 50, std::exp(-50)},
      {[](const Tensor& x) { return Silu(x); }, -50, -49 * std::exp(-50)},
      {[](const Tensor& x) { return LogAddExp(x, 0); }, -50, std::exp(-50)},
      {[](const Tensor& x) { return Asinh(x); }, 1e200, 1e-200},
      {[](const Tensor& x) { return Acosh(x); }, 1e200, 1e-200},
      {[](const Tensor& x) { return Atan2(x, 1e200); }, 1e200, 5e-201},
      {[](const Tensor& x) { return Hypot(x, 4e-200); }, 3e-200, 0.6},
      {[](const Tensor& x) {
         return Select(Softmax(Concat({x, F64({0})})), 0, 0);
       },
       50, std::exp(-50)},
  };
  for (const auto& [f, x, slope] : cases) EXPECT_TRUE(Holds(Slope(f, F64({x})) / slope, 1, {1}, 1e-13)) << slope;
}

TEST(EdgesTest, NoIntermediateOverflowsWhereTheResultDoesNot) {
  const Tensor huge = Constant<float>({3e30F, -4e30F});
  EXPECT_TRUE(Holds(Norm(huge), {}, {5e30}, 1e-6));
  EXPECT_TRUE(Holds(Norm(F64({3e300, -4e300})), {}, {5e300}, 1e-15));
  EXPECT_TRUE(Holds(Std(huge), {}, {7e30 / std::numbers::sqrt2}, 1e-6));
  EXPECT_TRUE(Holds(LayerNorm(huge), 2, {1, -1}, 1e-6));
  EXPECT_TRUE(Holds(RmsNorm(huge), 2, {0.6 * std::numbers::sqrt2, -0.8 * std::numbers::sqrt2}, 1e-6));
  EXPECT_TRUE(Holds(Mean(Constant<float>({3e38F, 3e38F})), {}, {3e38}, 1e-6));
  EXPECT_TRUE(Holds(Det(Eye(3, DType::kF64) * F64({1e200, 1e200, 1e-300})), {}, {1e100}, 1e-14));
}

TEST(EdgesTest, ProductsHaveDerivativesAtZeros) {
  EXPECT_TRUE(Holds(Slope([](const Tensor& x) { return Prod(x); }, F64({2, 0, 3})), 3, {0, 6, 0}));
  EXPECT_TRUE(Holds(Slope([](const Tensor& x) { return CumProd(x, 0); }, F64({2, 0, 3})), 3, {1, 8, 0}));
  EXPECT_TRUE(Holds(Slope([](const Tensor& x) { return Det(x); }, F64({1, 2, 2, 4}, {2, 2})), {2, 2}, {4, -2, -2, 1}));
}

TEST(EdgesTest, MaskedEntriesGetNoGradient) {
  const Tensor x = F64({-kInf, 0, -kInf, 0});
  EXPECT_TRUE(Holds(Slope([](const Tensor& v) { return LogSumExp(v); }, x), 4, {0, 0.5, 0, 0.5}));
  EXPECT_TRUE(
      Holds(Slope([](const Tensor& v) { return Slice(LogCumSumExp(v, 0), 0, 1, 4); }, x), 4, {0, 2.5, 0, 0.5}, 1e-15));
}

TEST(EdgesTest, IndicesPastTwoToThe31stAreExact) {
  constexpr int64_t kRow = (int64_t{1} << 30) + 7;
  const Tensor rows = Cast(Reshape(Constant<int32_t>({1, 2}), {2, 1}), DType::kU8);
  const Tensor last = Constant<uint8_t>({9});
  const Tensor x = Concat({Flatten(BroadcastTo(rows, {2, kRow})), last});
  EXPECT_TRUE(Holds(Take(x, Constant<int64_t>({kRow - 1, 2 * kRow - 1, 2 * kRow})), 3, {1, 2, 9}));
  EXPECT_TRUE(Holds(Slice(x + 1, 0, -2, INT64_MAX), 2, {3, 10}));
  EXPECT_TRUE(Holds(ArgMax(x, 0), {}, {2.0 * kRow}));
}

}  // namespace
}  // namespace spool
