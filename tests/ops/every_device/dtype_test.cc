// What the tables of dtypes say, on every device.
#include "tests/expect.h"

namespace spool {
namespace {

TEST(DTypeTest, PromotionIsSymmetricAndLosesNoInteger) {
  for (const DType a : kRealDTypes) {
    for (const DType b : kRealDTypes) {
      const DType both = Promote(a, b);
      EXPECT_EQ(both, Promote(b, a));
      EXPECT_EQ(IsFloating(both), IsFloating(a) || IsFloating(b));
      if (IsFloating(both)) continue;
      const Tensor extremes = Cast(Constant<int64_t>({internal::MinInteger(a), internal::MaxInteger(a)}), a);
      EXPECT_TRUE(Matches(Cast(Cast(extremes, both), DType::kI64), Cast(extremes, DType::kI64))) << a << " " << b;
    }
  }
}

TEST(DTypeTest, I8IsSignedAndWraps) {
  const Tensor x = Constant<int8_t>({-128, -7, 100});
  EXPECT_TRUE(Matches(x + x, Constant<int8_t>({0, -14, -56})));
  EXPECT_TRUE(Matches(x + Constant<uint8_t>({200}), Constant<int32_t>({72, 193, 300})));
  EXPECT_TRUE(Matches(FloorDiv(Abs(x), 2), Constant<int8_t>({-64, 3, 50})));
  EXPECT_TRUE(Matches(Sort(x, {.descending = true}), Constant<int8_t>({100, -7, -128})));
  EXPECT_TRUE(Holds(Stack({Sum(x), Max(x), ArgMin(x, 0), Sum(x < 200), Take(Arange(9), Select(x, 0, 1))}), 5,
                    {-35, 100, 0, 3, 2}));
}

// A compiled function on a GPU is fused from its second call, and replayed from its third.
template <class F>
testing::AssertionResult CompilesToTheSameBits(const F& f, const Tensor& x) {
  const auto compiled = Compile(f);
  for (int call = 0; call < 4; ++call) {
    if (testing::AssertionResult same = AllMatch(compiled(x), f(x)); !same) return same << " in call " << call;
  }
  return testing::AssertionSuccess();
}

TEST(DTypeTest, CastsBetweenAllDTypesFuse) {
  const auto f = [](const Tensor& x) {
    std::vector<Tensor> results;
    for (const DType from : kRealDTypes) {
      const Tensor source = Cast(x, from);
      for (const DType to : kRealDTypes) results.push_back(Cast(source, to));
    }
    return results;
  };
  const Tensor x = F64({0, -0.5, 1.00390625, 255.9, -129, 70000, 3e9, -1e19, 6e-8, kInf, kNan});
  EXPECT_TRUE(CompilesToTheSameBits(f, x));
  Graph graph = TraceGraph(f, x).value();
  ASSERT_TRUE(Succeeds(Optimize(graph)));
  EXPECT_LT(graph.nodes.size(), std::size(kRealDTypes));
}

TEST(DTypeTest, HalvesFuseAndRoundAfterEachOp) {
  const auto f = [](const Tensor& x) {
    std::vector<Tensor> results;
    for (const DType dtype : {DType::kF16, DType::kBF16}) {
      const Tensor y = Cast(x, dtype);
      results.insert(results.end(), {Where(y > 0.3, y * y * 1e-6 * 1e5, y / 3) + Select(y, 0, 0), Mean(y * 7 - 1, 1),
                                     Max(y + 0.1, 0)});
    }
    return results;
  };
  EXPECT_TRUE(CompilesToTheSameBits(f, Sample({3, 70})));
}

TEST(DTypeTest, ReductionsFuseAlongAnyAxes) {
  const auto f = [](const Tensor& x) {
    const auto whole = [&](double scale) { return Floor(x * scale); };
    return std::vector{Sum(whole(9)), Mean(whole(5), {0, 2}), Min(whole(7), 0), Sum(whole(3) > 0, 1),
                       Any(whole(2) > 0, 2)};
  };
  EXPECT_TRUE(CompilesToTheSameBits(f, Sample({70, 3, 11})));
}

}  // namespace
}  // namespace spool
