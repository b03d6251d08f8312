// The calls that go to NVIDIA's libraries where those are there, against the CPU.
#include "tests/backends/cuda/on_gpu.h"

namespace spool {
namespace {

TEST(CudaLibrariesTest, AttentionAndItsGradientInHalves) {
  struct Case {
    int64_t heads, groups, queries, keys, width;
    AttentionOptions options;
  };
  const AttentionOptions from_end{.causal = true, .align_last = true};
  for (const Case& c : {Case{2, 2, 9, 9, 8, {}},
                        {4, 2, 9, 9, 16, {.causal = true}},
                        {2, 1, 5, 12, 8, from_end},
                        {2, 2, 12, 5, 8, from_end},
                        {2, 2, 1, 7, 8, {}},
                        {2, 2, 9, 9, 6, {.causal = true}}}) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const auto heads = [&](int64_t count, int64_t time, int seed) {
            return Transpose(Sample({2, 3, time, count, c.width}, seed, -1, 1, DType::kBF16), -3, -2);
          };
          return WithGradients([&](const List& v) { return Attention(v[0], v[1], v[2], c.options); },
                               {heads(c.heads, c.queries, 1), heads(c.groups, c.keys, 2), heads(c.groups, c.keys, 3)});
        },
        Rounding(DType::kBF16)))
        << c.queries << " " << c.keys << " " << c.width;
  }
}

TEST(CudaLibrariesTest, SortsLongLinesStablyInEveryDType) {
  for (const DType dtype : kRealDTypes) {
    for (const Shape& shape : {Shape{1, 1500, 1}, {3, 1100, 2}}) {
      EXPECT_TRUE(AgreesWithCpu(
          [&] {
            const Tensor x = Floor(Sample(shape, 1, -20, 20));
            const Tensor keys = Cast(Where(x == 7, kNan, Where(x == 8, -0.0, Where(x == 9, -kInf, x))), dtype);
            return List{ArgSort(keys, {.axis = 1}), ArgSort(keys, {.axis = 1, .descending = true})};
          },
          0))
          << dtype << shape;
    }
  }
}

TEST(CudaLibrariesTest, ScansIntegersAndScattersManyRows) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        List results =
            WithGradients([](const List& v) { return Take(v[0], Integers(3000, 2, 37)); }, {Sample({37, 2}, 1)});
        results.push_back(CumSum(Integers(5000, 3, 99) - 70, 0));
        return results;
      },
      0));
}

TEST(CudaLibrariesTest, FactorisesLargeMatricesAndBatches) {
  for (const Shape& shape : {Shape{40, 40}, {2, 33, 33}, {5, 4, 8, 8}}) {
    EXPECT_TRUE(AgreesWithCpu(
        [&] {
          const Tensor a = Sample(shape, 1);
          const Tensor positive = MatMul(a, Transpose(a)) + Eye(shape.back(), DType::kF64);
          const auto [values, vectors] = Eigh(a);
          List results{Cholesky(positive), Solve(a, Slice(positive, -1, 0, 3)), values, Abs(vectors)};
          for (const Tensor& x : {Concat({a, positive}, -1), Concat({a, positive}, -2)}) {
            const auto [q, r] = Qr(x);
            const auto [u, s, vt] = Svd(x);
            results.insert(results.end(), {MatMul(q, r), Abs(r), s, MatMul(u * Unsqueeze(s, -2), vt)});
          }
          return results;
        },
        1e-9))
        << shape;
  }
}

TEST(CudaLibrariesTest, MatricesAtTheEdgeAreTreatedAsOnTheCpu) {
  const Tensor a = Sample({40, 40}, 1);
  const Tensor repeated = Concat({Slice(a, 0, 0, 39), Slice(a, 0, 0, 1) / 3});
  EXPECT_TRUE(FailsWith(Inverse(repeated), "the matrix f64[40,40] is singular"));
  EXPECT_TRUE(FailsWith(Cholesky(a), "is not positive definite"));
  EXPECT_TRUE(Holds(All(IsNan(Eigh(Where(a > 0.99, kInf, a)).values)), {}, {1}));
  const Tensor scales = Unsqueeze(Pow(10.0, 5 * Arange(40, DType::kF64)), 1);
  EXPECT_TRUE(Matches(Solve(a * scales, a * scales), Eye(40, DType::kF64), 1e-10));
}

}  // namespace
}  // namespace spool
