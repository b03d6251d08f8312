// Kernels on arrays that lie in other orders, against the CPU.
#include <spool/ops/elementwise/checks.h>

#include "tests/backends/cuda/on_gpu.h"

namespace spool {
namespace {

Dims StridesOf(const Tensor& x) { return cast<StridedHandle>(x.handle())->strides(); }

TEST(CudaLayoutsTest, ResultsKeepTheOrderOfTheirInputs) {
  const Tensor x = ChannelsLast(Sample({2, 3, 4, 6}, 1, -1, 1, DType::kF32));
  const Dims last{72, 1, 18, 3};
  EXPECT_EQ(StridesOf(x), last);
  EXPECT_EQ(StridesOf(Relu(Ones({3, 1, 1}) + x)), last);
  EXPECT_EQ(StridesOf(Cast(x, DType::kBF16)), last);
  EXPECT_EQ(StridesOf(BatchNorm(x)), last);
  EXPECT_EQ(StridesOf(Conv(x, Ones({3, 3, 1, 1}))), last);
  EXPECT_EQ(StridesOf(MaxPool(x, {.kernel_size = 2})), Dims({18, 1, 9, 3}));
}

TEST(CudaLayoutsTest, ReducesAnyAxesOfAnyOrder) {
  for (const Axes& order : {Axes{0, 1, 2}, {2, 0, 1}, {1, 2, 0}, {0, 2, 1}}) {
    for (const Shape& shape : {Shape{16, 24, 40}, {3, 1, 2500}, {2100, 9, 1}}) {
      EXPECT_TRUE(AgreesWithCpu([&] {
        const Tensor x = Permute(Sample(shape, 1), order);
        List results;
        for (const Axes& axes : {Axes{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}})
          results.insert(results.end(), {Sum(x, axes), Min(x, axes)});
        return results;
      })) << order
          << shape;
    }
  }
}

TEST(CudaLayoutsTest, SumsOfF32NeitherStallNorOverflowOnTheWay) {
  EXPECT_TRUE(Holds(Sum(BroadcastTo(Full({}, 0.1), {1 << 20})), {}, {0.1 * (1 << 20)}, 1e-6));
  EXPECT_TRUE(Holds(Mean(Full(3000, 3e38)), {}, {3e38}, 1e-6));
  EXPECT_TRUE(Holds(Sum(Constant<float>({3e38F, 3e38F, -3e38F})), {}, {3e38}, 1e-6));
}

TEST(CudaLayoutsTest, TransposesInTilesWithAndWithoutACast) {
  for (const DType dtype : {DType::kF64, DType::kBF16, DType::kI32}) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const Tensor x = Cast(Sample({3, 37, 70}, 1, -99, 99), dtype);
          return List{Flatten(Transpose(x)), Flatten(Transpose(Select(x, 0, 1))), Concat({Transpose(x), Transpose(x)})};
        },
        0))
        << dtype;
  }
}

TEST(CudaLayoutsTest, NormsAndTheirGradientsTakeEitherOrder) {
  for (const DType dtype : kFloatingDTypes) {
    for (const Shape& shape : {Shape{5, 16, 24, 20}, {3, 6, 7, 7}}) {
      for (const bool last : {false, true}) {
        const auto agrees = [&](const std::function<Tensor(const List&)>& f) {
          return AgreesWithCpu(
              [&] {
                const Tensor x = Sample(shape, 1, 2, 6, dtype);
                return WithGradients(f, {last ? ChannelsLast(x) : x, Sample(shape[1], 2, -1, 1, dtype),
                                         Sample(shape[1], 3, -1, 1, dtype)});
              },
              Rounding(dtype));
        };
        EXPECT_TRUE(agrees([](const List& v) { return BatchNorm(v[0], v[1], v[2]); })) << dtype << shape << last;
        EXPECT_TRUE(agrees([](const List& v) { return GroupNorm(v[0], 2, v[1], v[2]); })) << dtype << shape << last;
      }
    }
  }
}

TEST(CudaLayoutsTest, NormsOfF32KeepTheirPrecisionFarFromOne) {
  for (const auto& [offset, spread] : {std::pair(1e6, 1.0), {0.0, 1e30}, {2e38, 1e38}, {0.0, 1e-30}}) {
    EXPECT_TRUE(AgreesWithCpu(
        [offset = offset, spread = spread] {
          const Tensor x = Cast(offset + spread * Sample({70, 3, 9}, 1), DType::kF32);
          return List{BatchNorm(x, {}, {}, {.eps = 0}), LayerNorm(x, {}, {}, {.eps = 0}), RmsNorm(x, {}, {.eps = 0})};
        },
        1e-5))
        << offset << " " << spread;
  }
}

TEST(CudaLayoutsTest, ConvolvesAndPoolsWithChannelsLast) {
  for (const DType dtype : {DType::kF64, DType::kBF16}) {
    for (const Shape& shape : {Shape{2, 8, 11}, {2, 8, 7, 6}, {1, 8, 4, 5, 3}}) {
      const auto agrees = [&](const std::function<Tensor(const List&)>& f) {
        const Shape weight = Shape{4, 8}.Then(Shape::Filled(shape.size() - 2, 2));
        return AgreesWithCpu(
            [&] {
              return WithGradients(f, {ChannelsLast(Sample(shape, 1, -1, 1, dtype)), Sample(weight, 2, -1, 1, dtype)});
            },
            Rounding(dtype));
      };
      EXPECT_TRUE(agrees([](const List& v) { return Conv(v[0], v[1], {.stride = 2, .padding = 1}); }))
          << dtype << shape;
      EXPECT_TRUE(agrees([](const List& v) { return MaxPool(v[0], {.kernel_size = 3, .stride = 2, .padding = 1}); }))
          << dtype << shape;
      EXPECT_TRUE(agrees([](const List& v) { return AvgPool(v[0], {.kernel_size = 2, .stride = 1}); }))
          << dtype << shape;
    }
  }
}

TEST(CudaLayoutsTest, LongRowsOfHalvesArePaddedOutOfSight) {
  const auto logits = [](const List& v) { return Linear(v[0], v[1]); };
  const auto inputs = [] {
    return List{Sample({5, 8}, 1, -1, 1, DType::kBF16), Sample({301, 8}, 2, -1, 1, DType::kBF16)};
  };
  EXPECT_EQ(StridesOf(logits(inputs())), Dims({304, 1}));
  EXPECT_TRUE(AgreesWithCpu(
      [&] {
        List results =
            WithGradients([&](const List& v) { return CrossEntropy(logits(v), Integers(5, 3, 301)); }, inputs());
        results.insert(results.end(), {Flatten(logits(inputs())), Sum(logits(inputs()), 0), logits(inputs()) + 1});
        return results;
      },
      Rounding(DType::kBF16)));
}

TEST(CudaLayoutsTest, FindsOneElementThatIsNotFiniteAmongManyTensors) {
  List tensors;
  for (int i = 0; i < 130; ++i) tensors.push_back(Transpose(Sample({i, 17}, i, -1, 1, kFloatingDTypes[i % 4])));
  EXPECT_TRUE(Holds(internal::AllFinite(tensors), {}, {1}));
  for (const int i : {1, 64, 127, 129}) {
    List spoilt = tensors;
    spoilt[i] = Where(Arange(i) == i - 1 && Unsqueeze(Arange(17), 1) == 16, i % 2 == 0 ? kNan : kInf, spoilt[i]);
    EXPECT_TRUE(Holds(internal::AllFinite(spoilt), {}, {0})) << i;
  }
}

}  // namespace
}  // namespace spool
