#include <Eigen/LU>

#include "tests/backends/cpu/instruction_sets.h"
#include "tests/expect.h"

namespace spool {
namespace {

SPOOL_ON_EACH_INSTRUCTION_SET(FactorisationTest);

// They reach the lanes, a leaf, and several levels of blocks.
constexpr int64_t kSizes[] = {1, 2, 3, 5, 8, 9, 16, 21, 40, 67, 131};

Tensor Identity(int64_t size) { return Eye(size, DType::kF64); }
Tensor Orthogonal(int64_t size, int seed) { return Qr(Sample({size, size}, seed)).q; }
double Greatest(const Tensor& x) { return Values(Max(Abs(x)))[0]; }
double Rounding(int64_t size) { return 4e-16 * static_cast<double>(size + 12); }

Eigen::MatrixXd InEigen(const Tensor& a) {
  return Eigen::MatrixXd::Map(Values(a).data(), a.dim(1), a.dim(0)).transpose();
}

// Each stresses another way in which divide and conquer sets a value aside.
std::vector<Tensor> HardSpectra(int64_t size) {
  const Tensor i = Arange(size, DType::kF64);
  return {Sample(size, 5),
          i * 0 + 1,
          Floor(i / 3),
          Exp(-i),
          Where(i < 2, 1, i * 0),
          1 + i * 1e-15,
          1 + Floor(i / 2) + i * 1e-12,
          Exp(-i * (700.0 / static_cast<double>(size))),
          i * 0};
}

testing::AssertionResult HasOrthonormalColumns(const Tensor& q) {
  return Matches(MatMul(Transpose(q), q), Identity(q.dim(1)), Rounding(q.dim(0)));
}

void CheckEigh(const Tensor& a) {
  const auto [values, vectors] = Eigh(a);
  ASSERT_TRUE(HasOrthonormalColumns(vectors));
  ASSERT_TRUE(Matches(values, Sort(values)));
  ASSERT_LE(Greatest(MatMul(vectors * values, Transpose(vectors)) - a), Rounding(a.dim(0)) * Greatest(values));
}

void CheckSvd(const Tensor& a) {
  const auto [u, s, vt] = Svd(a);
  ASSERT_TRUE(HasOrthonormalColumns(u));
  ASSERT_TRUE(HasOrthonormalColumns(Transpose(vt)));
  ASSERT_TRUE(Matches(-s, Sort(-Abs(s))));
  ASSERT_LE(Greatest(MatMul(u * s, vt) - a), Rounding(a.dim(0) + a.dim(1)) * Greatest(s));
}

TEST_P(FactorisationTest, SolvesAsEigenDoes) {
  for (const int64_t n : kSizes) {
    const Tensor a = Sample({n, n}) + Flip(Identity(n), 0) * 3;
    const Eigen::PartialPivLU<Eigen::MatrixXd> lu(InEigen(a));
    for (const int64_t sides : {1, 4, 19}) {
      const Tensor b = Sample({n, sides}, 1);
      EXPECT_TRUE(InEigen(Solve(a, b)).isApprox(lu.solve(InEigen(b)), 1e-11)) << n << ' ' << sides;
    }
    EXPECT_NEAR(Values(Det(a))[0] / lu.determinant(), 1, 1e-11) << n;
    EXPECT_TRUE(InEigen(Grad(Det)(a)).isApprox(lu.determinant() * lu.inverse().transpose(), 1e-10)) << n;
  }
}

TEST_P(FactorisationTest, ATriangularSolveReadsOneTriangleInAnyLayout) {
  for (const int64_t n : kSizes) {
    const Tensor lower = Tril(Sample({n, n}) / n + Identity(n) * 2);
    const Tensor spoilt = Where(Tril(Ones({n, n})) == 0, kNan, lower);
    for (const int64_t sides : {1, 3, 20}) {
      const Tensor x = Sample({n, sides}, 1);
      for (const Tensor& a : {spoilt, Scattered(spoilt), Cast(spoilt, DType::kF32)}) {
        const auto solve = [&](const Tensor& triangle, const Tensor& b, bool upper) {
          return Cast(SolveTriangular(triangle, Cast(b, a.dtype()), {.upper = upper}), DType::kF64);
        };
        const double tolerance = a.dtype() == DType::kF32 ? 1e-6 : 1e-14;
        EXPECT_TRUE(Matches(solve(a, MatMul(lower, x), false), x, tolerance)) << n << ' ' << sides;
        EXPECT_TRUE(Matches(solve(Transpose(a), MatMul(Transpose(lower), x), true), x, tolerance)) << n << ' ' << sides;
      }
    }
  }
}

TEST_P(FactorisationTest, CholeskyGivesBackAKnownFactor) {
  for (const int64_t n : {1, 3, 8, 9, 40, 131, 230}) {
    const Tensor lower = Tril(Sample({n, n}) / n + Identity(n) * 2);
    const Tensor skew = Sample({n, n}, 1) - Transpose(Sample({n, n}, 1));
    EXPECT_TRUE(Matches(Cholesky(MatMul(lower, Transpose(lower)) + skew), lower, 1e-14)) << n;
  }
}

TEST_P(FactorisationTest, TheCofactorsOfASingularMatrixFollowFromItsNullVectors) {
  for (const int64_t n : {3, 9, 21}) {
    const Tensor u = Orthogonal(n, 1);
    const Tensor v = Orthogonal(n, 2);
    const Tensor a = MatMul(u * Where(Arange(n) == 0, 0, Ones(n, DType::kF64)), Transpose(v));
    const Tensor want = Slice(u, 1, 0, 1) * Select(v, 1, 0) * InEigen(u).determinant() * InEigen(v).determinant();
    EXPECT_TRUE(Matches(Grad(Det)(a), want, 1e-13)) << n;
  }
}

TEST_P(FactorisationTest, QrAndSvdRebuildAMatrixOfAnyShapeRankAndScale) {
  for (const auto& [m, n] :
       {std::pair(1, 1), {8, 3}, {2, 7}, {1, 30}, {30, 1}, {9, 9}, {33, 31}, {40, 75}, {150, 37}, {12, 90}}) {
    const Tensor full = Sample({m, n});
    for (const Tensor& a : {full, full * 1e-250, full * 1e250, MatMul(Sample({m, 2}), Sample({2, n}, 1)), full * 0,
                            full * 0 + 1, full * Exp(-3 * Arange(n, DType::kF64)), Triu(full, 1)}) {
      const auto [q, r] = Qr(a);
      ASSERT_TRUE(HasOrthonormalColumns(q)) << m << ' ' << n;
      ASSERT_TRUE(Matches(r, Triu(r))) << m << ' ' << n;
      ASSERT_LE(Greatest(MatMul(q, r) - a), Rounding(m + n) * Greatest(r)) << m << ' ' << n;
      ASSERT_NO_FATAL_FAILURE(CheckSvd(a)) << m << ' ' << n;
    }
  }
}

TEST_P(FactorisationTest, FindsClusteredGradedAndRepeatedValues) {
  for (const int64_t n : kSizes) {
    const Tensor u = Orthogonal(n, 1);
    int kind = 0;
    for (const Tensor& values : HardSpectra(n)) {
      SCOPED_TRACE(testing::Message() << n << ' ' << kind++);
      const Tensor product = MatMul(u * values, Transpose(u));
      const Tensor symmetric = (product + Transpose(product)) / 2;
      ASSERT_NO_FATAL_FAILURE(CheckEigh(symmetric));
      ASSERT_LE(Greatest(Eigh(symmetric).values - Sort(values)), Rounding(n) * Greatest(values));
      ASSERT_NO_FATAL_FAILURE(CheckSvd(MatMul(u * values, Orthogonal(n, 2))));
    }
  }
}

TEST_P(FactorisationTest, FindsTheVectorsOfMatricesThatAreNearlyDiagonal) {
  for (const int64_t n : {7, 21, 64, 105}) {
    const Tensor i = Arange(n, DType::kF64);
    const Tensor above = Triu(Tril(Ones({n, n}, DType::kF64), 1), 1);
    // Wilkinson's matrices have pairs of values that agree to many digits, and more when several are glued together.
    for (const Tensor& diagonal : {Abs(Remainder(i, 21) - 10), i * 0, i * 0 + 2, Exp(-i), Remainder(i, 2)}) {
      for (const Tensor& links :
           {i * 0 + 1, Where(Remainder(i, 21) == 0, 1e-9, i * 0 + 1), i * 0 + 1e-14, Exp(-5 * i), i * 0}) {
        const Tensor bidiagonal = Identity(n) * diagonal + above * links;
        ASSERT_NO_FATAL_FAILURE(CheckSvd(bidiagonal)) << n;
        ASSERT_NO_FATAL_FAILURE(CheckSvd(Transpose(bidiagonal))) << n;
        ASSERT_NO_FATAL_FAILURE(CheckEigh(bidiagonal + Transpose(above * links))) << n;
      }
    }
  }
}

TEST_P(FactorisationTest, ADiagonalMatrixGivesItsOwnValuesExactly) {
  for (const int64_t n : {4, 19}) {
    const Tensor values = Where(Arange(n) == 2, 0, Sample(n));
    EXPECT_TRUE(Matches(Eigh(Identity(n) * values).values, Sort(values)));
    EXPECT_TRUE(Matches(Svd(Identity(n) * values).s, -Sort(-Abs(values))));
  }
}

TEST_P(FactorisationTest, AMatrixGivesTheSameBitsAloneInABatchAndOnAnyNumberOfThreads) {
  CpuContext several({.threads = 3, .widest = GetParam().second});
  const auto all = [](const Tensor& a) {
    const Tensor definite = a + Transpose(a, -1, -2) + Identity(a.dim(-1)) * 2 * a.dim(-1);
    return std::vector{Inverse(definite), Det(a), Cholesky(definite), Eigh(a).vectors, Qr(a).q, Svd(a).u, Svd(a).vt};
  };
  for (const auto& [count, n] : {std::pair(1001, 3), {53, 8}, {7, 20}, {2, 150}}) {
    // Some are singular, and leave the lanes.
    const Tensor batch = Sample({count, n, n}) * Reshape(Remainder(Arange(count), 5) != 3, {count, 1, 1});
    const ContextScope scope(several);
    const std::vector<Tensor> together = all(batch);
    for (int64_t i = 0; i < count; i += count / 9 + 1) {
      std::vector<Tensor> picked;
      for (const Tensor& result : together) picked.push_back(Select(result, 0, i));
      ASSERT_TRUE(AllMatch(picked, all(Select(batch, 0, i)))) << n << ' ' << i;
    }
  }
}

TEST_P(FactorisationTest, NamesTheFirstMatrixOfABatchThatFails) {
  const Tensor batch = Identity(3) * Reshape(Remainder(Arange(500), 100) != 77, {500, 1, 1});
  EXPECT_TRUE(FailsWith(Inverse(batch), "matrix 77 of f64[500,3,3] is singular"));
  EXPECT_TRUE(FailsWith(Cholesky(batch), "matrix 77 of f64[500,3,3] is not positive definite"));
}

}  // namespace
}  // namespace spool
