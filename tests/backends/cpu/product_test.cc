#include <Eigen/Core>

#include <random>

#include "tests/backends/cpu/instruction_sets.h"
#include "tests/expect.h"

namespace spool {
namespace {

SPOOL_ON_EACH_INSTRUCTION_SET(ProductTest);

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

std::vector<double> EigenProduct(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = Values(a);
  const std::vector<double> right = Values(b);
  const Matrix product = Matrix::Map(left.data(), a.dim(0), a.dim(1)) * Matrix::Map(right.data(), b.dim(0), b.dim(1));
  return {product.data(), product.data() + product.size()};
}

// 0 is dense, 1 transposed, 2 strided on both axes, and 3 one row that is broadcast.
Tensor Stored(int layout, int64_t rows, int64_t columns, DType dtype) {
  if (layout == 1) return Transpose(Sample({columns, rows}, 1, -1, 1, dtype));
  if (layout == 3) return BroadcastTo(Sample(columns, 2, -1, 1, dtype), {rows, columns});
  const Tensor dense = Sample({rows, columns}, 3, -1, 1, dtype);
  return layout == 0 ? dense : Scattered(dense);
}

TEST_P(ProductTest, MatchesEigenAtAnySizeAndLayout) {
  constexpr int64_t kSizes[] = {1, 2, 5, 6, 7, 13, 16, 31, 48, 64, 65, 130, 257, 530};
  std::mt19937 engine(0);
  for (int trial = 0; trial < 192; ++trial) {
    const int64_t m = kSizes[engine() % 12];
    const int64_t k = kSizes[engine() % 14];
    const int64_t n = kSizes[engine() % 14];
    const DType dtype = trial / 16 % 2 == 0 ? DType::kF32 : DType::kF64;
    const Tensor a = Stored(trial % 4, m, k, dtype);
    const Tensor b = Stored(trial / 4 % 4, k, n, dtype);
    const double tolerance = dtype == DType::kF32 ? 2e-5 : 1e-13;
    ASSERT_TRUE(Holds(MatMul(a, b), {m, n}, EigenProduct(a, b), tolerance)) << a.spec() << b.spec() << trial;
    const Tensor bias = Scattered(Sample(n, 4, -1, 1, dtype));
    ASSERT_TRUE(Holds(Linear(a, Transpose(b), bias) - bias, {m, n}, EigenProduct(a, b), tolerance)) << trial;
  }
}

TEST_P(ProductTest, SmallAndThinProductsMatchEigen) {
  constexpr int64_t kSizes[][3] = {{127, 7, 2}, {35, 31, 3}, {130, 31, 4}, {1, 600, 7}, {2, 300, 12},  {19, 32, 32},
                                   {9, 16, 17}, {5, 30, 9},  {37, 1, 133}, {18, 2, 85}, {70, 2, 2100}, {41, 270, 27}};
  for (const auto& [m, k, n] : kSizes) {
    for (int trial = 0; trial < 8; ++trial) {
      const DType dtype = trial < 4 ? DType::kF32 : DType::kF64;
      const Tensor a = Stored(trial % 2, m, k, dtype);
      const Tensor b = Stored(trial / 2 % 2, k, n, dtype);
      const Tensor bias = Sample(n, 4, -1, 1, dtype);
      ASSERT_TRUE(Holds(Linear(a, Transpose(b), bias) - bias, {m, n}, EigenProduct(a, b), trial < 4 ? 2e-5 : 1e-13))
          << a.spec() << b.spec() << trial;
    }
  }
}

TEST_P(ProductTest, GivesTheSameBitsOnAnyNumberOfThreads) {
  constexpr int64_t kSizes[][3] = {{1, 3000, 700}, {700, 3000, 1}, {3, 2100, 301}, {301, 2100, 11}, {12, 300, 1100},
                                   {25, 520, 600}, {600, 520, 25}, {2500, 7, 90},  {131, 270, 130}};
  CpuContext one({.threads = 1, .widest = GetParam().second});
  CpuContext several({.threads = 5, .widest = GetParam().second});
  for (const auto& [m, k, n] : kSizes) {
    for (int layouts = 0; layouts < 4; ++layouts) {
      const Tensor a = Stored(layouts % 2, m, k, DType::kF32);
      const Tensor b = Stored(layouts / 2, k, n, DType::kF32);
      const auto product = [&](CpuContext& cpu) {
        const ContextScope scope(cpu);
        return MatMul(a, b);
      };
      ASSERT_TRUE(Matches(product(several), product(one))) << a.spec() << b.spec() << layouts;
      ASSERT_TRUE(Matches(product(one), Cast(MatMul(Cast(a, DType::kF64), Cast(b, DType::kF64)), DType::kF32), 1e-4));
    }
  }
}

TEST_P(ProductTest, ZerosOnTheLeftChangeNoOtherRowAndStillMakeNanOfInfinity) {
  for (const auto& [m, k, n] : {std::array<int64_t, 3>{101, 70, 203}, {300, 290, 140}, {64, 32, 128}}) {
    for (int trial = 0; trial < 4; ++trial) {
      const DType dtype = trial < 2 ? DType::kF32 : DType::kF64;
      const Tensor dense = Stored(trial % 2, m, k, dtype);
      const Tensor rows = Where(dense < Unsqueeze(Remainder(Arange(m), 5), 1) * 0.6 - 1.2, 0, dense);
      const Tensor a = trial % 2 == 0 ? rows : Transpose(Reshape(Flatten(Transpose(rows)), {k, m}));
      const Tensor b = Stored(0, k, n, dtype);
      const Tensor bias = Sample(n, 4, -1, 1, dtype);
      const Tensor got = Linear(a, Transpose(b), bias);
      ASSERT_TRUE(Holds(got - bias, {m, n}, EigenProduct(a, b), trial < 2 ? 2e-5 : 1e-13)) << m << ' ' << trial;
      ASSERT_TRUE(Matches(Select(got, 0, 0), Select(Linear(dense, Transpose(b), bias), 0, 0))) << m << ' ' << trial;
      const Tensor with_infinity = Where(Reshape(Arange(k * n), {k, n}) == 5 * n + 7, kInf, b);
      ASSERT_TRUE(Matches(IsNan(Select(MatMul(a, with_infinity), 1, 7)), Select(a, 1, 5) == 0)) << m << ' ' << trial;
    }
  }
}

TEST_P(ProductTest, CopiesATransposedTensorOfAnySize) {
  for (const DType dtype : {DType::kF32, DType::kI64}) {
    for (const auto& [rows, columns] : {std::pair(4, 5), {2, 37}, {3, 17}, {4, 50}, {7, 66}, {67, 9}, {130, 65}}) {
      const Tensor x = Cast(Reshape(Arange(2 * rows * columns), {2, rows, columns}), dtype);
      const Tensor want =
          Reshape(Arange(2) * (rows * columns), {2, 1, 1}) + Unsqueeze(Arange(columns), 1) + Arange(rows) * columns;
      EXPECT_TRUE(Matches(Flatten(Transpose(x)), Cast(Flatten(want), dtype)));
    }
  }
}

TEST_P(ProductTest, PoolsManyPlanesAsItPoolsEachAlone) {
  const MaxPoolOptions options{.kernel_size = {3, 2}, .stride = {1, 2}, .padding = 1, .ceil_mode = true};
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    const Tensor coarse = Round(Sample({1, 19, 17, 21}, 0, -3, 3, dtype));
    const Tensor x = Where(coarse == 3, kNan, Where(coarse < -1, -kInf, coarse));
    const auto pool = [&](const Tensor& planes) { return MaxPool(planes, options); };
    const auto [y, pullback] = Vjp(pool, x);
    const Tensor cotangent = Sample(y.shape(), 1, -1, 1, dtype);
    for (int64_t i = 0; i < x.dim(1); ++i) {
      const auto plane = [&](const Tensor& all) { return Slice(all, 1, i, i + 1); };
      const auto alone = Vjp(pool, plane(x));
      EXPECT_TRUE(AllMatch({plane(y), plane(pullback(cotangent))}, {alone.value, alone.pullback(plane(cotangent))}));
    }
  }
}

TEST_P(ProductTest, HalvesOfAnySizeAndLayoutAreSummedInF32) {
  constexpr int64_t kSizes[][3] = {{1, 301, 203}, {203, 301, 1},  {2, 77, 4200},  {150, 64, 7},  {9, 33, 50},
                                   {5, 7, 3},     {131, 521, 70}, {1100, 35, 67}, {20, 259, 300}};
  CpuContext several({.threads = 3, .widest = GetParam().second});
  for (const auto& [m, k, n] : kSizes) {
    for (int trial = 0; trial < 9; ++trial) {
      const DType half = trial % 2 == 0 ? DType::kBF16 : DType::kF16;
      const Tensor a = Stored(trial % 3, m, k, half);
      const Tensor b = Stored(trial / 3, k, n, half);
      const Tensor bias = Sample(n, 4, -1, 1, half);
      const std::vector<double> want = EigenProduct(a, b);
      const Tensor product = MatMul(a, b);
      ASSERT_TRUE(Holds(product, {m, n}, want, half == DType::kBF16 ? 0x1p-8 : 0x1p-11)) << m << ' ' << trial;
      const Tensor wide = Cast(a, DType::kF32);
      const auto layer = [](const Tensor& x, const Tensor& w, const Tensor& c) { return Linear(x, Transpose(w), c); };
      ASSERT_TRUE(Holds(layer(wide, b, bias) - Cast(bias, DType::kF32), {m, n}, want, 2e-5)) << m << ' ' << trial;
      const ContextScope scope(several);
      ASSERT_TRUE(Matches(MatMul(a, b), product)) << m << ' ' << trial;
      ASSERT_TRUE(Matches(Compile(layer)(wide, b, bias), layer(wide, b, bias))) << m << ' ' << trial;
    }
  }
}

TEST_P(ProductTest, HalfWeightsAreNeverWidenedWhole) {
  CpuContext cpu({.threads = 1, .widest = GetParam().second});
  const ContextScope scope(cpu);
  const Tensor weight = Sample({1024, 1024}, 0, -1, 1, DType::kBF16);
  const auto layer = [](const Tensor& x, const Tensor& w) { return Linear(x, w); };
  for (const int64_t rows : {1, 20}) {
    const Tensor x = Sample({rows, 1024}, 1, -1, 1, DType::kF32);
    cpu.ResetPeakMemory();
    const int64_t before = cpu.memory().peak_bytes;
    EXPECT_TRUE(Matches(Compile(layer)(x, weight), layer(x, weight)));
    EXPECT_LT(cpu.memory().peak_bytes - before, weight.size());
  }
}

TEST_P(ProductTest, OnlyF32TakesHalfWeights) {
  const Tensor weight = Ones({3, 2}, DType::kBF16);
  EXPECT_EQ(Linear(Ones({4, 2}), weight, Ones(3, DType::kBF16)).spec(), (TensorSpec{DType::kF32, {4, 3}}));
  EXPECT_TRUE(FailsWith(Linear(Ones({4, 2}, DType::kF64), weight), "dtype"));
  EXPECT_TRUE(FailsWith(MatMul(weight, Ones({2, 4}, DType::kF16)), "dtype"));
}

TEST_P(ProductTest, ManyTinyProductsMatchASumOfTerms) {
  for (const auto& [m, k, n] : {std::array<int64_t, 3>{3, 3, 3}, {4, 4, 1}, {1, 5, 2}, {2, 1, 5}}) {
    for (const Tensor& a : {Sample({101, m, k}), Transpose(Sample({101, k, m}), 1, 2), Sample({1, m, k})}) {
      const Tensor b = Sample({101, k, n}, 1);
      EXPECT_TRUE(Matches(MatMul(a, b), Sum(Unsqueeze(a, 3) * Unsqueeze(b, 1), 2), 1e-15)) << a.spec() << b.spec();
    }
  }
}

TEST_P(ProductTest, ABatchOfDotProductsMatchesASumOfTerms) {
  for (const int64_t k : {26, 128, 129}) {
    const Tensor a = Sample({70, 1, k}, 0);
    const Tensor b = Sample({70, k, 1}, 1);
    EXPECT_TRUE(Matches(MatMul(a, b), Sum(a * Transpose(b), 2, {.keep_dims = true}), 1e-13)) << k;
  }
}

TEST_P(ProductTest, ProductsOfIntegersAreExactAndWrapAround) {
  for (const auto& [dtype, size] :
       {std::pair(DType::kI64, 1e7), {DType::kI64, 1e17}, {DType::kI32, 1e6}, {DType::kI8, 100.0}}) {
    const Tensor a = Cast(Sample({9, 37}) * size, dtype);
    const Tensor b = Cast(Sample({37, 11}, 1) * size, dtype);
    EXPECT_TRUE(Holds(All(MatMul(a, b) == Cast(Sum(Unsqueeze(a, 2) * b, 1), dtype)), {}, {1})) << dtype << size;
  }
}

TEST_P(ProductTest, MultipliesIntegersAndHalves) {
  const Tensor a = F64({1, 2, 3, 4, 5, 6}, {2, 3});
  for (const DType dtype : {DType::kU8, DType::kI32, DType::kI64, DType::kF16, DType::kBF16}) {
    const Tensor typed = Cast(a, dtype);
    EXPECT_TRUE(Matches(MatMul(typed, Transpose(typed)), Cast(F64({14, 32, 32, 77}, {2, 2}), dtype)));
  }
}

}  // namespace
}  // namespace spool
