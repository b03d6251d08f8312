#include <spool/scalar/real.h>

#include <Eigen/SparseCore>

#include "tests/under_transforms.h"

namespace spool {
namespace {

Tensor Stretches(const Tensor& x) { return Square(Slice(x, 0, 1, INT64_MAX) - Slice(x, 0, 0, -1)); }

TEST(SparseJacobianTest, GivesCompressedRowsThatEigenMaps) {
  const SparseMatrix j = SparseJacobian(Stretches)(F64({0, 1, 3, 3}));
  EXPECT_TRUE(Holds(j.values, 6, {-2, 2, -4, 4, 0, 0}));
  const std::vector<double> values = Values(j.values);
  const std::vector<int64_t> columns = *j.columns.ToVector<int64_t>();
  const std::vector<int64_t> starts = *j.row_starts.ToVector<int64_t>();
  const Eigen::Map<const Eigen::SparseMatrix<double, Eigen::RowMajor, int64_t>> map(
      j.num_rows, j.num_columns, 6, starts.data(), columns.data(), values.data());
  EXPECT_EQ(map * Eigen::Vector4d(1, 10, 100, 1000), Eigen::Vector3d(18, 360, 0));
}

TEST(SparseJacobianTest, MatchesTheDenseOneWithNoMoreEntriesThanTheOpsAllow) {
  using X = const Tensor&;
  const Tensor pairs = Constant<int64_t>({0, 5, 5, 11, -1, 3}, {3, 2});
  const auto grid = [](const Tensor& x) { return Reshape(x, {3, 4}); };
  const auto image = [](const Tensor& x) { return Reshape(x, {1, 1, 12}); };
  const auto lifted = Lift([](const Eigen::Vector4<Real>& v) { return v[0] < v[1] ? v.norm() : v.prod(); });
  const auto doubled = CustomGradient([](const Tensor& x) { return 2 * x; },
                                      [](const Tensor&, const Tensor&, const Tensor& g) { return 2 * g; });
  const auto recur = [](const Tensor& carry, const Tensor& row) { return std::pair(Sin(carry) * row, carry + row); };
  const std::vector<std::pair<int64_t, OfTensor>> cases = {
      {12, [](X x) { return Where(x > 0, Sin(x), Exp(x)); }},
      {12, [](X x) { return x * StopGradient(Sum(x)); }},
      {24, [](X x) { return x * Roll(x, 1, 0); }},
      {24, [](X x) { return x * Flip(x, 0); }},
      {12,
       [](X x) {
         return Pad(x, {{2, 1}}, {.value = 3});
       }},
      {15,
       [](X x) {
         return Pad(x, {{2, 1}}, {.mode = PadMode::kReflect});
       }},
      {12, [&](X x) { return Sum(Square(grid(x)), 0); }},
      {12, [&](X x) { return Max(grid(x), 1); }},
      {48, [&](X x) { return Softmax(grid(x), 1); }},
      {30, [&](X x) { return CumSum(grid(x), 1); }},
      {24, [&](X x) { return CumProd(grid(x), 0); }},
      {24,
       [&](X x) {
         return Tanh(MatMul(grid(x), Sample({4, 2})));
       }},
      {24,
       [&](X x) {
         return Linear(grid(x), Sample({2, 4}), Sample(2));
       }},
      {6, [&](X x) { return Norm(Take(x, pairs), 1); }},
      {11, [](X x) { return ScatterAdd(ZerosLike(x), Remainder(Arange(11), 3), Slice(x, 0, 1, 12), 0); }},
      {48, [&](X x) { return Sort(grid(x)); }},
      {68,
       [&](X x) {
         return Conv(image(x), Sample({2, 1, 3}), {.padding = 1});
       }},
      {36,
       [&](X x) {
         return ConvTranspose(image(x), Sample({1, 1, 3}), {.stride = 2});
       }},
      {12,
       [](X x) {
         return Det(Reshape(x, {3, 2, 2}));
       }},
      {12, [&](X x) { return Vmap(lifted)(grid(x)); }},
      {12, doubled},
      {24,
       [](X x) {
         return Cond(
             Sum(x) > 0, [&] { return Sin(x); }, [&] { return Flip(x, 0); });
       }},
      {24, [&](X x) { return Scan(recur, Ones(4, x.dtype()), grid(x)).second; }},
      {22, Checkpoint(Stretches)},
      {34,
       [](X x) {
         return Concat({Stretches(x), Reshape(Sum(Exp(x)), {1})});
       }},
      {0, [](X x) { return OnesLike(x); }}};
  const Tensor x = Sample(12, 4);
  for (size_t i = 0; i < cases.size(); ++i) {
    const OfTensor& f = cases[i].second;
    const SparseMatrix j = SparseJacobian(f)(x);
    EXPECT_TRUE(Matches(ToDense(j), Reshape(Jacobian(f)(x), {-1, 12}), 1e-13)) << i;
    EXPECT_EQ(j.values.size(), cases[i].first) << i;
  }
}

TEST(SparseJacobianTest, AValueOfZeroIsStillAnEntry) {
  const auto jacobian = SparseJacobian([](const Tensor& x) { return Relu(x) * Flip(x, 0); });
  EXPECT_TRUE(Holds(jacobian(F64({0, 0})).values, 4, {0, 0, 0, 0}));
  EXPECT_TRUE(Holds(jacobian(F64({2, 3})).values, 4, {3, 2, 3, 2}));
}

TEST(SparseJacobianTest, FollowsIndicesAndShapesThatChangeBetweenCalls) {
  Tensor indices = Constant<int64_t>({0, 1});
  const auto jacobian = SparseJacobian([&](const Tensor& x) { return Take(x, indices); });
  EXPECT_TRUE(Holds(jacobian(Sample(3)).columns, 2, {0, 1}));
  indices = Constant<int64_t>({2, -1});
  EXPECT_TRUE(Holds(jacobian(Sample(3)).columns, 2, {2, 2}));
  EXPECT_TRUE(Holds(jacobian(Sample(5)).columns, 2, {2, 4}));
}

TEST(SparseJacobianTest, AHessianWithOneFullRowAndColumnIsStillCheap) {
  const int64_t n = 50'000;
  const auto f = [](const Tensor& x) { return Select(x, 0, 0) * Sum(Square(Slice(x, 0, 1, INT64_MAX))); };
  const SparseMatrix h = SparseHessian(f)(Arange(n, DType::kF64) + 1);
  ASSERT_EQ(h.values.size(), 3 * (n - 1));
  EXPECT_TRUE(Holds(Slice(h.values, 0, n - 3, n + 3), 6, {2.0 * (n - 1), 2.0 * n, 4, 2, 6, 2}));
}

TEST(SparseJacobianTest, TakesTreesAndEveryTransform) {
  using Pair = std::pair<Tensor, Tensor>;
  const auto both = [](const Pair& p, double k) { return Pair(k * p.second, p.first * Sum(p.second)); };
  EXPECT_TRUE(
      Holds(ToDense(SparseJacobian(both)(Pair(F64({2, 3}), Scalar(5.0)), 7.0)), {3, 3}, {0, 0, 7, 5, 0, 2, 0, 5, 3}));

  const auto with = [](const Tensor& p) { return [p](const Tensor& x) { return Stretches(Sin(p * x)); }; };
  ExpectSameUnderTransforms([&](const Tensor& p) { return ToDense(SparseJacobian(with(p))(Exp(p))); },
                            [&](const Tensor& p) { return Jacobian(with(p))(Exp(p)); }, Sample(5, 2), 1e-12);
}

TEST(SparseJacobianTest, RefusesWhatIsNotSparseOrNotPure) {
  EXPECT_TRUE(FailsWith(SparseJacobian([](const Tensor& x) { return x / Sum(x); })(Ones(20'000)).values,
                        "SparseJacobian: the derivatives are not sparse"));
  Generator rng(0);
  EXPECT_TRUE(FailsWith(SparseJacobian([&](const Tensor& x) { return x * RandomUniform(3, rng); })(Ones(3)).values,
                        "must not change variables or draw"));
  EXPECT_TRUE(FailsWith(SparseJacobian(Stretches)(Arange(3)).values, "needs f32 or f64 tensors"));
}

}  // namespace
}  // namespace spool
