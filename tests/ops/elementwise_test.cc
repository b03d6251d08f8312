#include <numbers>

#include "tests/expect.h"

namespace spool {
namespace {

using enum DType;

// The expected dtypes are those of torch.result_type, except where a tensor has rank 0.
TEST(PromotionTest, TensorsCombineByCategoryAndThenByWidth) {
  const std::array<DType, 3> table[] = {{kBool, kU8, kU8},  {kU8, kI32, kI32},   {kI32, kI64, kI64},
                                        {kI64, kF16, kF16}, {kF16, kBF16, kF32}, {kBF16, kF32, kF32},
                                        {kF32, kF64, kF64}};
  for (const auto& [a, b, result] : table) {
    EXPECT_TRUE(Matches(Ones(2, a) + Ones({}, b), Full(2, 2, result)));
    EXPECT_EQ((Ones(2, b) * Ones({}, a)).dtype(), result);
  }
}

TEST(PromotionTest, AScalarOnlyRaisesTheCategory) {
  EXPECT_EQ((Ones(2, kF16) * 2.5).dtype(), kF16);
  EXPECT_EQ((Ones(2, kU8) + 1).dtype(), kU8);
  EXPECT_EQ((Ones(2, kBool) + 1).dtype(), kI64);
  EXPECT_EQ((Ones(2, kI64) * 0.5).dtype(), kF32);
  EXPECT_TRUE(Matches(Arange(3) / 2, Constant<float>({0, 0.5, 1})));
  EXPECT_TRUE(Holds(Scalar(1.0) + 1e-12, {}, {1 + 1e-12}));
}

TEST(PromotionTest, AScalarIsNotRoundedToANarrowDTypeFirst) {
  EXPECT_TRUE(Holds(Full(1, 0.25, kF16) * 131072, 1, {32768}));
  EXPECT_TRUE(Holds(Full(1, 200, kU8) < 300, 1, {1}));
}

TEST(ElementwiseTest, BroadcastsEveryOperand) {
  const Tensor column = F64({10, 20}, {2, 1});
  EXPECT_TRUE(Holds(column - F64({1, 2, 3}), {2, 3}, {9, 8, 7, 19, 18, 17}));
  EXPECT_TRUE(Holds(Where(Constant<bool>({true, false, true}), column, -1), {2, 3}, {10, -1, 10, 20, -1, 20}));
  EXPECT_TRUE(Holds(column + Ones({0}, kF64), {2, 0}, {}));
}

TEST(ElementwiseTest, LongBroadcastRowsCrossTiles) {
  for (const int64_t width : {3, 47, 48, 1500}) {
    const int64_t rows = 5000 / width;
    const Tensor sum = Unsqueeze(Arange(rows), 1) * width + Arange(width);
    EXPECT_TRUE(Matches(sum, Reshape(Arange(rows * width), {rows, width}))) << width;
  }
}

TEST(ElementwiseTest, IntegersWrapAround) {
  EXPECT_EQ((Scalar<int64_t>(INT64_MAX) + 1).Item<int64_t>().value(), INT64_MIN);
  EXPECT_TRUE(Holds(Constant<uint8_t>({3}) - 5, 1, {254}));
  EXPECT_TRUE(Holds(Abs(Constant<int32_t>({INT32_MIN, -4})), 2, {INT32_MIN, 4}));
  EXPECT_TRUE(Holds(Pow(Constant<int64_t>({3, -1, 2}), Constant<int64_t>({4, -3, -1})), 3, {81, -1, 0}));
}

TEST(ElementwiseTest, WritesInPlaceOnlyOverTheLastReference) {
  Tensor x = Sample(100);
  const void* first = Address(x);
  x += 1;
  EXPECT_EQ(Address(x), first);

  const std::vector<double> before = Values(x);
  const Tensor view = Slice(x, 0, 0, 100);
  x = Exp(std::move(x));
  EXPECT_NE(Address(x), first);
  EXPECT_TRUE(Holds(Exp(Slice(view, 0, 0, 100)), 100, Values(x)));
  EXPECT_TRUE(Holds(view, 100, before));
}

TEST(ElementwiseTest, CompoundAssignmentTakesItsOwnTarget) {
  Tensor x = F64({2, 3});
  const Tensor copy = x;
  x *= x;
  x -= x / 2;
  EXPECT_TRUE(Holds(x, 2, {2, 4.5}));
  EXPECT_TRUE(Holds(copy, 2, {2, 3}));
}

TEST(ElementwiseTest, AConstantTemporaryIsKeptUntilTheOpRuns) {
  const Tensor x = F64({1, 2});
  OpCall sum(ops::kAdd, x.ok() ? x * 10 : x);
  const Tensor other = x * 100;
  EXPECT_TRUE(Holds(sum.Add(other).Run(), 2, {110, 220}));
}

TEST(ElementwiseTest, ChainProductLetsZeroWin) {
  EXPECT_TRUE(Holds(ChainProduct(F64({0, kNan, 2, kInf}), F64({kInf, 0, 3, kNan})), 4, {0, 0, 6, kNan}));
}

TEST(CreateTest, MakesRangesAndIdentities) {
  EXPECT_TRUE(Holds(Linspace(-1, 1, 5), 5, {-1, -0.5, 0, 0.5, 1}));
  EXPECT_EQ(Values(Linspace(0.1, 0.7, 12, kF64)).back(), 0.7);
  EXPECT_TRUE(Holds(Linspace(3, 9, 1), 1, {3}));
  EXPECT_TRUE(Holds(Eye(2), {2, 2}, {1, 0, 0, 1}));
  EXPECT_TRUE(Matches(FullLike(Arange(2), 7), Constant<int64_t>({7, 7})));
}

TEST(ElementwiseTest, AllCloseIsRelativeToItsSecondArgument) {
  EXPECT_TRUE(Holds(AllClose(F64({9, kInf}), F64({10, kInf}), {.rtol = 0.1, .atol = 0}), {}, {1}));
  EXPECT_TRUE(Holds(AllClose(F64({10}), F64({9}), {.rtol = 0.1, .atol = 0}), {}, {0}));
  EXPECT_TRUE(Holds(AllClose(F64({1}), F64({kInf})), {}, {0}));
  EXPECT_TRUE(Holds(AllClose(F64({kNan}), F64({kNan})), {}, {0}));
  EXPECT_TRUE(Holds(AllClose(F64({kNan}), F64({kNan}), {.equal_nan = true}), {}, {1}));
}

TEST(ElementwiseTest, PolygammaHasItsClosedForms) {
  constexpr double kPiSquared = std::numbers::pi * std::numbers::pi;
  constexpr double kZetaOf3 = 1.2020569031595943;
  const Tensor x = F64({1, 0.5, -0.5});
  EXPECT_TRUE(Holds(Digamma(x) + std::numbers::egamma, 3, {0, -std::log(4), 2 - std::log(4)}, 1e-14));
  EXPECT_TRUE(Holds(Polygamma(1, x), 3, {kPiSquared / 6, kPiSquared / 2, kPiSquared / 2 + 4}, 1e-14));
  EXPECT_TRUE(Holds(Polygamma(2, x), 3, {-2 * kZetaOf3, -14 * kZetaOf3, 16 - 14 * kZetaOf3}, 1e-14));
}

TEST(ElementwiseTest, IntegersKeepTheirDTypeWherePyTorchKeepsIt) {
  EXPECT_TRUE(Matches(Any(Constant<uint8_t>({0, 7})), Scalar<uint8_t>(1)));
  EXPECT_TRUE(Matches(All(Constant<uint8_t>({0, 7})), Scalar<uint8_t>(0)));
  const Tensor x = Constant<int64_t>({INT64_MIN, -5, INT64_MAX - 1, INT64_MAX}, {1, 1, 4});
  EXPECT_EQ(MaxPool(x, {.kernel_size = 2, .padding = 1}).ToVector<int64_t>().value(),
            (std::vector<int64_t>{INT64_MIN, INT64_MAX - 1, INT64_MAX}));
}

}  // namespace
}  // namespace spool
