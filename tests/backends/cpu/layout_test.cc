// Ops on tensors whose axes lie in any order, against the same values in row-major order.
#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>
#include <random>

#include "tests/backends/cpu/instruction_sets.h"
#include "tests/expect.h"

namespace spool {
namespace {

SPOOL_ON_EACH_INSTRUCTION_SET(KernelLayoutTest);

Dims StridesOf(const Tensor& x) { return cast<StridedHandle>(x.handle())->strides(); }

// The same values, with the axes in `order` in memory.
Tensor Reordered(const Tensor& x, const Axes& order) {
  const Tensor turned = Permute(x, order);
  Axes back = order;
  for (int axis = 0; axis < order.size(); ++axis) back[order[axis]] = axis;
  return Permute(Reshape(Cast(Constant(Values(turned)), x.dtype()), turned.shape()), back);
}

std::vector<Tensor> ManyOps(const Tensor& x, int64_t axis) {
  const Tensor index = Cast(Sample(x.shape().With(axis, 5), 3, 0, static_cast<double>(x.dim(axis))), DType::kI64);
  const Tensor channels = Sample(x.dim(1), 4, -1, 1, x.dtype());
  return {Exp(x) * Select(x, 0, 0),
          Clip(x, -0.5, 0.25),
          Pow(x, 3),
          Cast(x, DType::kBF16),
          Sum(x, axis),
          Prod(x + 1, {axis, (axis + 2) % 4}),
          Max(x, axis),
          ArgMin(x, axis),
          Var(x, axis),
          LogSumExp(x, {axis, (axis + 1) % 4}, {.keep_dims = true}),
          Softmax(x, axis),
          CumSum(x, axis),
          ArgSort(x, {.axis = axis}),
          Flip(x, axis),
          Concat({x, x}, axis),
          TakeAlongAxis(x, index, axis),
          Take(x, Arange(3) - 1, axis),
          ScatterAdd(x, index, Cast(index, x.dtype()), axis),
          Pad(x, {{1, 2}, {2, -1}}, {.mode = PadMode::kReflect}),
          MaxPool(x, {.kernel_size = 2}),
          AvgPool(x, {.kernel_size = 3, .stride = 1, .padding = 1}),
          BatchNorm(x, channels, channels),
          GroupNorm(x, 3, channels, channels)};
}

TEST_P(KernelLayoutTest, TheOrderInMemoryChangesNoResultEagerOrCompiled) {
  std::mt19937 engine(0);
  for (int trial = 0; trial < 12; ++trial) {
    const Shape shape = trial % 3 == 0   ? Shape{3, 3, 37, 70}
                        : trial % 3 == 1 ? Shape{5, 18, 9, 3}
                                         : Shape{4, 9, 21, 19};
    const Tensor x = Sample(shape, trial, -1, 1, trial % 2 == 0 ? DType::kF32 : DType::kF64);
    Axes order = trial < 3 ? Axes{0, 2, 3, 1} : Axes::Iota(4);
    if (trial >= 3) std::shuffle(order.begin(), order.end(), engine);
    const auto ops = [axis = trial % 4](const Tensor& y) { return ManyOps(y, axis); };
    const double tolerance = trial % 2 == 0 ? 1e-5 : 1e-13;
    ASSERT_TRUE(AllMatch(ops(Reordered(x, order)), ops(x), tolerance)) << shape << order;
    ASSERT_TRUE(AllMatch(Compile(ops)(Reordered(x, order)), ops(x), tolerance)) << shape << order;
  }
}

TEST_P(KernelLayoutTest, AResultKeepsTheOrderOfItsInput) {
  const Tensor x = Reordered(Sample({2, 9, 5, 6}), {0, 2, 3, 1});
  const auto maps = [](const Tensor& y) {
    return std::vector{Relu(y), y + Sample({9, 1, 1}), Softmax(y, 1), CumSum(y, 2)};
  };
  for (const std::vector<Tensor>& results : {maps(x), Compile(maps)(x)}) {
    for (const Tensor& result : results) EXPECT_EQ(StridesOf(result), StridesOf(x));
  }
}

TEST_P(KernelLayoutTest, PadsAsItsDefinitionSaysInAnyOrder) {
  std::mt19937 engine(0);
  for (int trial = 0; trial < 48; ++trial) {
    const auto mode = static_cast<PadMode>(trial % 4);
    const Tensor x = Sample(trial % 3 == 0 ? Shape{7, 300, 9} : Shape{8, 7, 40}, trial, -1, 1, DType::kF32);
    std::vector<PadWidth> widths;
    Tensor want = x;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t least = mode == PadMode::kCircular ? 0 : -2;
      const auto draw = [&] { return engine() % 3 == 0 ? 0 : least + static_cast<int64_t>(engine() % 7); };
      const PadWidth width = widths.emplace_back(PadWidth{draw(), draw()});
      const int64_t last = x.dim(axis) - 1;
      const Tensor at = Arange(-width.before, last + 1 + width.after);
      const Tensor source = mode == PadMode::kReflect    ? last - Abs(last - Abs(at))
                            : mode == PadMode::kCircular ? Remainder(at, last + 1)
                                                         : Clip(at, 0, last);
      want = Take(want, source, axis);
      if (mode == PadMode::kConstant) want = Where(Reshape(at == source, Shape{1, 1, 1}.With(axis, -1)), want, 5);
    }
    Axes order = Axes::Iota(3);
    std::shuffle(order.begin(), order.end(), engine);
    ASSERT_TRUE(AllMatch(
        {Pad(Reordered(x, order), widths, {.mode = mode, .value = mode == PadMode::kConstant ? 5 : 0})}, {want}))
        << trial;
  }
}

TEST_P(KernelLayoutTest, ASliceFromATensorIsTheSliceFromThatNumber) {
  const Tensor x = Sample({6, 7, 40}, 0, -1, 1, DType::kF32);
  for (const Axes& order : {Axes{0, 1, 2}, Axes{2, 0, 1}}) {
    for (int axis = 0; axis < 3; ++axis) {
      const Tensor y = Reordered(x, order);
      const Tensor part = Slice(x, axis, 2, 6);
      const Tensor updated = Concat({Slice(x, axis, 0, 2), -part, Slice(x, axis, 6, x.dim(axis))}, axis);
      EXPECT_TRUE(AllMatch({DynamicSlice(y, axis, Scalar(2), 4), DynamicUpdateSlice(y, axis, Scalar(2), -part)},
                           {part, updated}));
      EXPECT_TRUE(FailsWith(Take(y, Arange(x.dim(axis) - 1, x.dim(axis) + 1), axis), "out of range"));
    }
  }
}

TEST_P(KernelLayoutTest, TakesAlongAnyAxisWithIndicesOfEitherSign) {
  const Shape shape{3, 1300, 40};
  const Tensor x = Reshape(Arange(shape.Product(), DType::kF32), shape);
  for (const int64_t lowest : {0, -1300}) {
    const Tensor indices = Cast(Sample(500, 0, static_cast<double>(lowest), 1300), DType::kI64);
    const Tensor rows = Reshape(Remainder(indices, 1300), {500, 1});
    const Tensor want = Cast(Reshape(Arange(3), {3, 1, 1}) * 1300 * 40 + rows * 40 + Arange(40), DType::kF32);
    for (const Axes& order : {Axes{0, 1, 2}, Axes{0, 2, 1}})
      EXPECT_TRUE(Matches(Take(Reordered(x, order), indices, 1), want));
  }
  const Tensor each = Cast(Sample({3, 7, 40}, 1, 0, 1300), DType::kI64);
  const Tensor want = Reshape(Arange(3), {3, 1, 1}) * 1300 * 40 + each * 40 + Arange(40);
  EXPECT_TRUE(Matches(TakeAlongAxis(x, each, 1), Cast(want, DType::kF32)));
  EXPECT_TRUE(FailsWith(TakeAlongAxis(x, Where(Arange(40) == 35, 1300, each), 1), "1300"));
}

TEST_P(KernelLayoutTest, ACastToIntegersSaturatesAnywhereInALongTensor) {
  const Tensor at = Arange(1000);
  const Tensor x = Cast(Where(at == 300, kNan, Where(at == 700, -1e30, (at - 500) * 1.5)), DType::kF32);
  const Tensor whole = Sign(at - 500) * FloorDiv(Abs(at - 500) * 3, 2);
  EXPECT_TRUE(Matches(Cast(x, DType::kI64), Where(at == 300, 0, Where(at == 700, INT64_MIN, whole))));
  EXPECT_TRUE(Matches(Slice(Cast(x, DType::kU8), 0, 0, 256), Slice(Cast(whole, DType::kU8), 0, 0, 256)));
}

TEST_P(KernelLayoutTest, ScatterAddOfHalvesRoundsOnceWhetherItTouchesFewPlacesOrMany) {
  for (const int64_t size : {3, 100000}) {
    const Tensor sums = ScatterAdd(Full(size, 256, DType::kBF16), Ones(300, DType::kI64), Ones(300, DType::kBF16), 0);
    EXPECT_TRUE(Holds(Slice(sums, 0, 0, 3), 3, {256, 556, 256}));
  }
}

TEST_P(KernelLayoutTest, GeluKeepsItsDigitsInTheLowerTail) {
  const Tensor x = Linspace(-12, 6, 3001);
  const std::vector<double> arguments = Values(x);
  const std::vector<double> values = Values(Gelu(x));
  const std::vector<double> slopes = Values(Grad([](const Tensor& y) { return Sum(Gelu(y)); })(x));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const double at = arguments[i];
    const double share = std::erfc(-at / std::numbers::sqrt2) / 2;
    const double rise = at * std::exp(-at * at / 2) / std::sqrt(2 * std::numbers::pi);
    // The rounding of the square counts for more, the larger that is.
    const double tolerance = 0x1p-24 * (8 + at * at);
    ASSERT_NEAR(values[i], at * share, tolerance * std::abs(at * share)) << at;
    ASSERT_NEAR(slopes[i], share + rise, tolerance * (share + std::abs(rise))) << at;
  }
}

TEST_P(KernelLayoutTest, TrigammaMatchesItsSeries) {
  const std::vector<double> arguments = {1e-20, 1e-3, 0.5, 1, 2.75, 12.9, 13, 40, 1e5, 1e200};
  std::vector<double> want;
  for (const long double x : arguments) {
    const long double far = x + 20000;
    long double sum = 1 / far + 1 / (2 * far * far) + 1 / (6 * far * far * far);
    for (int k = 19999; k >= 0; --k) sum += 1 / ((x + k) * (x + k));
    want.push_back(static_cast<double>(sum));
  }
  EXPECT_TRUE(Holds(Polygamma(1, Constant(arguments)) / Constant(want), 10, std::vector<double>(10, 1), 2e-15));
}

TEST_P(KernelLayoutTest, SortsAndSelectsAsAStableSortDoes) {
  for (const int64_t size : {1, 7, 16, 17, 300, 5000, 40000}) {
    const Tensor coarse = Round(Sample({3, size}, 0, -30, 30));
    for (const Tensor& x :
         {Sample({3, size}), Cast(Where(coarse == 7, kNan, Where(coarse == 9, -kInf, coarse)), DType::kF32),
          Cast(coarse, DType::kI32), Cast(coarse * 0x1p57, DType::kI64) + Remainder(Arange(size), 3)}) {
      const std::vector<double> values = Values(x);
      const std::vector<int64_t> integers = Cast(x, DType::kI64).ToVector<int64_t>().value();
      // NaN is the greatest.
      const auto less = [&](int64_t i, int64_t j) {
        return IsFloating(x.dtype()) ? !std::isnan(values[i]) && !(values[i] >= values[j]) : integers[i] < integers[j];
      };
      const int64_t few = std::min<int64_t>(size, 20);
      std::vector<double> ascending;
      std::vector<double> greatest;
      for (int64_t first = 0; first < x.size(); first += size) {
        std::vector<int64_t> order(size);
        std::iota(order.begin(), order.end(), 0);
        std::vector<int64_t> reverse = order;
        std::ranges::stable_sort(order, [&](int64_t i, int64_t j) { return less(first + i, first + j); });
        std::ranges::stable_sort(reverse, [&](int64_t i, int64_t j) { return less(first + j, first + i); });
        ascending.insert(ascending.end(), order.begin(), order.end());
        greatest.insert(greatest.end(), reverse.begin(), reverse.begin() + few);
      }
      ASSERT_TRUE(Holds(ArgSort(x), x.shape(), ascending)) << x.spec();
      ASSERT_TRUE(Holds(TopK(x, few).indices, {3, few}, greatest)) << x.spec();
    }
  }
}

TEST_P(KernelLayoutTest, EveryHalfSurvivesF32AndAMidpointRoundsToEven) {
  for (const auto& [dtype, fraction, bias, end] :
       {std::tuple(DType::kF16, 10, 15, 0x7C00), {DType::kBF16, 7, 127, 0x7F80}}) {
    std::vector<double> values;
    for (int bits = 0; bits <= end; ++bits) {
      const int exponent = bits >> fraction;
      const int digits = (bits & ((1 << fraction) - 1)) + (exponent > 0 ? 1 << fraction : 0);
      values.push_back(std::ldexp(digits, std::max(exponent, 1) - bias - fraction));
    }
    const Tensor all = Constant(values);
    const Tensor below = Slice(all, 0, 0, end);
    const Tensor above = Slice(all, 0, 1, end + 1);
    const Tensor even = Where(Remainder(Arange(end), 2) == 0, below, Where(Arange(end) == end - 1, kInf, above));
    const auto rounded = [half = dtype](const Tensor& x) {
      return Cast(Cast(Cast(Cast(x, DType::kF32), half), DType::kF32), DType::kF64);
    };
    EXPECT_TRUE(AllMatch({rounded(-below), rounded((below + above) / 2)}, {-below, even})) << dtype;
    const Tensor some_nan = Where(Remainder(Arange(end), 1000) == 77, kNan, below);
    EXPECT_TRUE(AllMatch({rounded(some_nan)}, {some_nan})) << dtype;
  }
}

TEST_P(KernelLayoutTest, ACompositeGivesTheSameBitsWholeAndInPiecesTooSmallToFuse) {
  const Tensor x = Sample({300, 300}, 0, -4, 4, DType::kF32);
  const auto composites = [](const Tensor& y) {
    return std::vector{Elu(y), Pow(Abs(y), -0.5), HuberLoss(y, y * y, {.reduction = Reduction::kNone}),
                       Grad([](const Tensor& z) { return Sum(Silu(z) * Tanh(z)); })(y)};
  };
  const std::vector<Tensor> whole = composites(x);
  for (const int64_t row : {0, 299}) {
    std::vector<Tensor> rows;
    for (const Tensor& result : whole) rows.push_back(Select(result, 0, row));
    EXPECT_TRUE(AllMatch(rows, composites(Select(x, 0, row))));
  }
}

TEST_P(KernelLayoutTest, LogSumExpKeepsInfinitiesNanAndSmallTerms) {
  const Tensor x = F64({0, -40, -kInf, -kInf, kInf, 1, kInf, kNan, -kInf, 3}, {5, 2});
  for (const int64_t copies : {1, 9}) {
    const Tensor lines = BroadcastTo(x, {copies, 5, 2});
    EXPECT_TRUE(Holds(Select(LogSumExp(lines, 2), 0, 0) * F64({std::exp(40), 1, 1, 1, 1}), 5, {1, -kInf, kInf, kNan, 3},
                      1e-15));
  }
}

}  // namespace
}  // namespace spool
