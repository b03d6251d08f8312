#include "tests/backends/cpu/instruction_sets.h"
#include "tests/expect.h"

namespace spool {
namespace {

SPOOL_ON_EACH_INSTRUCTION_SET(ReductionTest);

TEST_P(ReductionTest, EverySetOfAxesMatchesAPlainLoop) {
  const Shape shape{3, 37, 2, 300};
  const Tensor x = Sample(shape);
  const std::vector<double> values = Values(x);
  for (int set = 0; set < 16; ++set) {
    Axes axes;
    Shape kept = shape;
    for (int axis = 0; axis < 4; ++axis) {
      if ((set >> axis & 1) == 0) continue;
      axes.push_back(axis);
      kept[axis] = 1;
    }
    std::vector<double> sums(kept.Product());
    std::vector<double> maxima(kept.Product(), -kInf);
    for (int64_t i = 0; i < x.size(); ++i) {
      int64_t out = 0;
      for (int axis = 0; axis < 4; ++axis) {
        out = out * kept[axis] + i / shape.From(axis + 1).Product() % shape[axis] % kept[axis];
      }
      sums[out] += values[i];
      maxima[out] = std::max(maxima[out], values[i]);
    }
    for (const Tensor& stored : {x, Scattered(x)}) {
      ASSERT_TRUE(Holds(Sum(stored, axes, {.keep_dims = true}), kept, sums, 1e-12)) << axes;
      ASSERT_TRUE(Holds(Max(stored, axes, {.keep_dims = true}), kept, maxima)) << axes;
    }
  }
}

TEST_P(ReductionTest, LongSumsStayAccurateAlongAnyAxis) {
  constexpr int64_t kCount = 3'000'000;
  for (const int axis : {0, 1}) {
    const Shape shape = Shape{2, 2}.With(axis, kCount);
    const double f32_sum = static_cast<float>(static_cast<double>(0.1F) * kCount);
    EXPECT_TRUE(Holds(Sum(Abs(Full(shape, 0.1F)), axis), 2, {f32_sum, f32_sum}));
    EXPECT_TRUE(Holds(Sum(Abs(Full(shape, 0.1, DType::kF64)), axis), 2, {300'000, 300'000}, 1e-14));
  }
}

TEST_P(ReductionTest, NoIntermediateOverflows) {
  EXPECT_TRUE(Holds(Mean(Full(4, 0x1p127)), {}, {0x1p127}));
  EXPECT_TRUE(Holds(Mean(Full(4096, 1024, DType::kF16)), {}, {1024}));
  EXPECT_TRUE(Holds(Sum(Full(1000, 255, DType::kU8)), {}, {255'000}));
}

}  // namespace
}  // namespace spool
