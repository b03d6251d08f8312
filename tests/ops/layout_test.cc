#include <algorithm>
#include <random>

#include "tests/expect.h"

namespace spool {
namespace {

TEST(LayoutTest, TransposesSlicesAndBroadcastsShareMemory) {
  const Tensor x = Sample({6, 8});
  EXPECT_EQ(Address(Transpose(x)), Address(x));
  EXPECT_EQ(Address(BroadcastTo(x, {3, -1, 8})), Address(x));
  EXPECT_EQ(Address(Reshape(Slice(x, 1, 0, 4), {2, 3, 2, 2})), Address(x));
}

TEST(LayoutTest, ReshapingAnyViewKeepsTheRowMajorOrder) {
  std::mt19937 engine(1);
  for (int trial = 0; trial < 500; ++trial) {
    Axes order = Axes::Iota(4);
    if (trial % 2 == 0) std::shuffle(order.begin(), order.end(), engine);
    Tensor view = Permute(Reshape(Arange(144), {4, 1, 6, 6}), order);
    if (trial % 3 == 0) view = Slice(view, trial % 4, 0, 9, 2);
    if (trial % 5 == 0) view = BroadcastTo(view, Shape(2).Then(view.shape()));
    Shape shape;
    for (int64_t left = view.size(); left > 1 && shape.size() < 8;) {
      const auto size = static_cast<int64_t>(engine() % 12 + 1);
      if (left % size != 0) continue;
      shape.push_back(size);
      left /= size;
    }
    const Tensor reshaped = Reshape(view, shape.Then(-1));
    ASSERT_TRUE(Holds(reshaped, reshaped.shape(), Values(view))) << view.spec() << " to " << shape;
  }
}

TEST(LayoutTest, SlicesFollowPython) {
  const Tensor x = Arange(7);
  EXPECT_TRUE(Holds(Slice(x, 0, -5, 100, 2), 3, {2, 4, 6}));
  EXPECT_TRUE(Holds(Slice(x, 0, 5, 2), 0, {}));
  EXPECT_TRUE(Holds(Slice(x, 0, INT64_MIN, INT64_MAX, INT64_MAX), 1, {0}));
}

TEST(LayoutTest, MoveAxisKeepsTheOtherAxesInOrder) {
  EXPECT_EQ(MoveAxis(Ones({2, 3, 4, 5}), 0, -2).shape(), (Shape{3, 4, 2, 5}));
}

TEST(IndexTest, IndicesMayCoverOnlyTheStartOfTheOtherAxes) {
  const Tensor x = F64({1, 2, 3, 4, 5, 6}, {2, 3});
  const Tensor indices = Constant<int32_t>({2, 2}, {1, 2});
  EXPECT_TRUE(Holds(TakeAlongAxis(x, indices, 1), {1, 2}, {3, 3}));
  EXPECT_TRUE(Holds(ScatterAdd(x, indices, x * 10, 1), {2, 3}, {1, 2, 33, 4, 5, 6}));
}

TEST(IndexTest, ArgSortIsStableAndPutsNanLast) {
  const Tensor x = F64({2, kNan, 1, 2});
  EXPECT_TRUE(Holds(ArgSort(x), 4, {2, 0, 3, 1}));
  EXPECT_TRUE(Holds(ArgSort(x, {.descending = true}), 4, {1, 0, 3, 2}));
}

TEST(ReduceTest, AnEmptyListOfAxesReducesNothing) {
  const Tensor x = Sample({2, 3});
  EXPECT_TRUE(Matches(Sum(x, {}), x));
  EXPECT_TRUE(Matches(Max(x, {}), x));
}

TEST(ReduceTest, ReducingNothingGivesTheIdentity) {
  EXPECT_TRUE(Holds(Sum(Ones({2, 0}), 1), 2, {0, 0}));
  EXPECT_TRUE(Holds(Mean(Ones(0)), {}, {kNan}));
  EXPECT_TRUE(Holds(Any(Ones(0)), {}, {0}));
  EXPECT_TRUE(Holds(All(Zeros(0)), {}, {1}));
  EXPECT_TRUE(Holds(MatMul(Ones({2, 0}), Ones({0, 1})), {2, 1}, {0, 0}));
}

TEST(LayoutTest, SlicesAndUpdatesSeveralAxesAtOnce) {
  const Tensor x = Reshape(Arange(12), {3, 4});
  EXPECT_TRUE(Holds(Slice(x, {{1, 3}, {.start = -3, .step = 2}}), {2, 2}, {5, 7, 9, 11}));
  EXPECT_TRUE(Holds(UpdateSlice(x, {{1, 3}, {.start = -3, .step = 2}}, Constant<int64_t>({-1, -2})), {3, 4},
                    {0, 1, 2, 3, 4, -1, 6, -2, 8, -1, 10, -2}));
  const auto loss = [](const Tensor& v) { return Sum(UpdateSlice(v, {{1, 2}}, Slice(v, 0, 2, 3)) * F64({1, 2, 4})); };
  EXPECT_TRUE(Holds(Grad(loss)(F64({7, 8, 9})), 3, {1, 0, 6}));
}

TEST(LayoutTest, ArangeCountsUpOrDown) {
  EXPECT_TRUE(Matches(Arange(5, -2, -3), Constant<int64_t>({5, 2, -1})));
  EXPECT_TRUE(Matches(Arange(0, 1, 0.25), Constant<float>({0, 0.25, 0.5, 0.75})));
  EXPECT_TRUE(FailsWith(Arange(0, 1, 0), "Arange"));
}

}  // namespace
}  // namespace spool
