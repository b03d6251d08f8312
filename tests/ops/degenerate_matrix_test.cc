// Singular matrices, repeated values, and matrices that a batch shares.
#include "tests/expect.h"

namespace spool {
namespace {

Tensor Identity(int64_t size) { return Eye(size, DType::kF64); }
bool HasNan(const Tensor& x) { return Values(Any(IsNan(x)))[0] == 1; }

TEST(DegenerateMatrixTest, ASingularMatrixIsRefusedAtAnySizeAndScale) {
  for (int size = 2; size <= 24; ++size) {
    const Tensor factor = Round(4 * Sample({size, size - 1}, size));
    const Tensor singular = MatMul(factor, Transpose(factor));
    for (const double scale : {0x1p-200, 1.0, 0x1p200}) {
      EXPECT_TRUE(FailsWith(Solve(singular * scale, Sample(size)), "singular")) << size;
    }
    EXPECT_FALSE(Cholesky(size * Identity(size) - 1).ok()) << size;
  }
}

TEST(DegenerateMatrixTest, BadScalingIsNotSingularity) {
  const Tensor scales = F64({1e-150, 1, 1e150});
  const Tensor a = Sample({3, 3}) + 3 * Identity(3);
  EXPECT_TRUE(Matches(Solve(a * Unsqueeze(scales, 1), MatMul(a, Sample(3)) * scales), Sample(3), 1e-12));
}

TEST(DegenerateMatrixTest, ADerivativeThatDependsOnTheBasisIsNan) {
  const Tensor q = Qr(Sample({3, 3})).q;
  const Tensor a = MatMul(q * F64({2, 2, 5}), Transpose(q));
  const Tensor weights = Sample({3, 3}, 1);
  const auto of_vectors = [&](const Tensor& x) { return Sum(Square(Eigh(x).vectors) * weights); };
  const auto of_left_vectors = [&](const Tensor& x) { return Sum(Square(Svd(x).u) * weights); };
  EXPECT_TRUE(HasNan(Grad(of_vectors)(a)));
  EXPECT_TRUE(HasNan(Compile(Grad(of_left_vectors))(a)));
  EXPECT_TRUE(HasNan(Jvp(of_vectors, a, weights).tangent));
  EXPECT_TRUE(HasNan(Jvp(of_left_vectors, a, weights).tangent));
  EXPECT_TRUE(HasNan(Grad([](const Tensor& x) { return Select(Eigh(x).values, 0, 0); })(a)));
}

TEST(DegenerateMatrixTest, ADerivativeThatDoesNotIsRight) {
  const Tensor q = Qr(Sample({3, 3})).q;
  const Tensor a = MatMul(q * F64({2, 2, 5}), Transpose(q));
  EXPECT_TRUE(Matches(Grad([](const Tensor& x) { return Sum(Square(Eigh(x).values)); })(a), 2 * a, 1e-12));
  EXPECT_TRUE(Matches(Grad([](const Tensor& x) { return Sum(Svd(x).s); })(q), q, 1e-12));
  const auto of_lone_vector = [](const Tensor& x) {
    return Sum(Square(Select(Eigh(x).vectors, 1, 2)) * F64({1, -2, 4}));
  };
  const Tensor along = Sample({3, 3}, 2) + Transpose(Sample({3, 3}, 2));
  EXPECT_TRUE(Matches(Sum(Grad(of_lone_vector)(a) * along),
                      (of_lone_vector(a + 1e-6 * along) - of_lone_vector(a - 1e-6 * along)) / 2e-6, 1e-7));
}

TEST(DegenerateMatrixTest, ASharedMatrixIsNotCopiedForEachExample) {
  CpuContext cpu({.threads = 1});
  const ContextScope scope(cpu);
  const Tensor a = Sample({64, 64}) + 64 * Identity(64);
  const Tensor b = Sample({200, 64, 1}, 1);
  const auto solved = [&](const Tensor& x) { return Sum(Sin(Solve(x, b))); };
  const auto mapped = [&](const Tensor& x) {
    return Sum(Sin(Vmap([&](const Tensor& one) { return Solve(x, one); })(b)));
  };
  const auto inverted = [&](const Tensor& x) { return Sum(Sin(MatMul(Inverse(x), b))); };
  cpu.ResetPeakMemory();
  const Tensor want = Grad(inverted)(a);
  EXPECT_TRUE(Matches(Grad(solved)(a), want, 1e-12));
  EXPECT_TRUE(Matches(Grad(mapped)(a), want, 1e-12));
  EXPECT_LT(cpu.memory().peak_bytes, 200 * 64 * 64 * 8 / 4);
}

}  // namespace
}  // namespace spool
