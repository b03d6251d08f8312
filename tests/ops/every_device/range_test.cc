// Numbers at and past the edges of what a dtype holds, on every device, eager and compiled.
#include "tests/expect.h"

namespace spool {
namespace {

template <class F>
testing::AssertionResult BothWaysHold(const F& f, const Tensor& x, const std::vector<double>& want) {
  testing::AssertionResult eager = Holds(f(x), std::ssize(want), want);
  return eager ? Holds(Compile(f)(x), std::ssize(want), want) << " when compiled" : eager;
}

TEST(RangeTest, BoundsBeyondAnIntegerDTypeDoNotWrap) {
  const Tensor bytes = Constant<uint8_t>({0, 9, 255});
  EXPECT_TRUE(BothWaysHold([](const Tensor& x) { return Clip(x, -5, 300); }, bytes, {0, 9, 255}));
  EXPECT_TRUE(BothWaysHold([](const Tensor& x) { return Maximum(x, -1); }, bytes, {0, 9, 255}));
  EXPECT_TRUE(BothWaysHold([](const Tensor& x) { return Maximum(260, x); }, bytes, {260, 260, 260}));
  EXPECT_TRUE(BothWaysHold([](const Tensor& x) { return Where(x > 5, x, -1); }, bytes, {-1, 9, 255}));
  EXPECT_TRUE(BothWaysHold([](const Tensor& x) { return Remainder(x, 256); }, bytes, {0, 9, 255}));
  EXPECT_TRUE(BothWaysHold([](const Tensor& x) { return Concat({x<256, x == 265, x> - 1}); }, bytes,
                           {1, 1, 1, 0, 0, 0, 1, 1, 1}));
  EXPECT_TRUE(
      BothWaysHold([](const Tensor& x) { return Minimum(x, int64_t{1} << 40); }, Constant<int32_t>({-3, 7}), {-3, 7}));
  EXPECT_EQ(Clip(bytes, -5, 300).dtype(), DType::kU8);
}

TEST(RangeTest, AHalfComparesWithAScalarAsWithTheTensorOfIt) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    const auto compare = [](const Tensor& x) { return Concat({x == 0.1, x <= 0.1, x >= 0.1, x != 0.1}); };
    EXPECT_TRUE(BothWaysHold(compare, Full(1, 0.1, dtype), {1, 1, 1, 0}));
  }
  const auto beyond = [](const Tensor& x) { return Concat({x<1e5, x == 1e5, x> 1e-10}); };
  EXPECT_TRUE(BothWaysHold(beyond, Cast(F64({0, 65504, kInf}), DType::kF16), {1, 1, 0, 0, 0, 0, 0, 1, 1}));
  EXPECT_TRUE(BothWaysHold([](const Tensor& x) { return Clip(x, 1e-10, 1e9); }, Cast(F64({0, kInf}), DType::kF16),
                           {0x1p-24, 65504}));
}

TEST(RangeTest, RangesEndWhereTheySay) {
  for (int tenths = 1; tenths < 30; ++tenths) {
    EXPECT_EQ(Arange(0.1 * tenths, 0.1 * (tenths + 3), 0.1).size(), 3) << tenths;
    EXPECT_TRUE(Matches(Linspace(-7, 3 * tenths - 7, tenths + 1, DType::kI64), Arange(tenths + 1) * 3 - 7)) << tenths;
  }
  EXPECT_TRUE(Holds(Linspace(-1e308, 1e308, 3, DType::kF64), 3, {-1e308, 0, 1e308}));
  EXPECT_FALSE(Arange(300, DType::kU8).ok());
}

TEST(RangeTest, UniformHalvesAreCentredAndFinite) {
  Generator rng(1);
  for (const auto& [dtype, bound] : {std::pair(DType::kBF16, 1.0), {DType::kF16, 6e4}, {DType::kF32, 3e38}}) {
    // The mean has a deviation of 0.0009.
    EXPECT_TRUE(
        Holds(Mean(Cast(RandomUniform(400'000, rng, {-bound, bound, dtype}), DType::kF64)) / bound, {}, {0}, 0.003))
        << dtype;
  }
  EXPECT_FALSE(RandomUniform(3, rng, {0, 1e5, DType::kF16}).ok());
}

TEST(RangeTest, DrawsRefuseParametersThatDescribeNoDistribution) {
  Generator rng(0);
  const auto bernoulli = [&](const Tensor& p) { return RandomBernoulli(p, rng); };
  const auto categorical = [&](const Tensor& logits) { return RandomCategorical(logits, rng); };
  const auto normal = [&](const Tensor& deviation) { return nn::Normal{Zeros(2, DType::kF64), deviation}.Sample(rng); };
  const auto refuses = [](const auto& f, const Tensor& x) {
    return !f(x).ok() && !Compile(f)(x).ok() && !Vmap(f)(Stack({x, x})).ok();
  };
  for (const double bad : {-0.1, 1.1, kNan}) EXPECT_TRUE(refuses(bernoulli, F64({0.5, bad}))) << bad;
  for (const double bad : {-kInf, kNan}) EXPECT_TRUE(refuses(categorical, F64({-kInf, bad}))) << bad;
  for (const double bad : {-1.0, kNan}) EXPECT_TRUE(refuses(normal, F64({1, bad}))) << bad;
  EXPECT_TRUE(Holds(bernoulli(F64({0, 1})), 2, {0, 1}));
  EXPECT_TRUE(Holds(categorical(F64({-kInf, -1e300})), {}, {1}));
}

TEST(RangeTest, ALossRefusesToCompareEveryPair) {
  for (const Tensor& loss :
       {MseLoss(Ones({3, 1}), Ones(3)), L1Loss(Ones(3), Ones({3, 1})), HuberLoss(Ones({2, 1, 4}), Ones({3, 4}))}) {
    EXPECT_TRUE(FailsWith(loss, "would both be broadcast"));
  }
  EXPECT_TRUE(Holds(MseLoss(Ones({3, 2}), Zeros(2)), {}, {1}));
  EXPECT_TRUE(Holds(MseLoss(Ones({1, 1}), Zeros(1)), {}, {1}));
}

}  // namespace
}  // namespace spool
