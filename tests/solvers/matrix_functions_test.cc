// Functions of matrices, rotations and Interp.
#include <numbers>

#include "tests/under_transforms.h"

namespace spool {
namespace {

Tensor Identity(int64_t n) { return Eye(n, DType::kF64); }

// The matrix of the cross product with w.
Tensor Hat(const Tensor& w) { return Cross(Identity(3), w); }

TEST(MatrixExpTest, MatchesClosedFormsAtEveryScale) {
  for (const double t : {0.0, 1e-9, 1.0, 100.0}) {
    const Tensor turn = MatrixExp(F64({0, -t, t, 0}, {2, 2}));
    EXPECT_TRUE(Holds(turn, {2, 2}, {std::cos(t), -std::sin(t), std::sin(t), std::cos(t)}, 1e-13));
    EXPECT_TRUE(Holds(MatrixExp(F64({-t, 5, 0, -t}, {2, 2})) * std::exp(t), {2, 2}, {1, 5, 0, 1}, 1e-12));
  }
  EXPECT_TRUE(Holds(MatrixExp(F64({1, 40, kNan}, {3, 1, 1})), {3, 1, 1}, {std::exp(1.0), std::exp(40.0), kNan}, 1e-13));
  EXPECT_TRUE(FailsWith(MatrixExp(Ones({2, 3})), "MatrixExp: needs square floating matrices"));
  ExpectDerivativesMatchDifferences(MatrixExp, Zeros({2, 2}, DType::kF64));
  ExpectDerivativesMatchDifferences(MatrixExp, F64({-1, 9, -7, 0.5}, {2, 2}));
}

TEST(MatrixFunctionTest, MatchesOtherFunctionsWhereEigenvaluesAreEqualCloseOrFar) {
  const Tensor turn = So3Exp(F64({0.3, -0.5, 0.7}));
  const auto symmetric = [](const Tensor& a) { return (a + Transpose(a)) / 2; };
  for (const Tensor& values : {F64({1, 1, 1}), F64({0, 1e-17, 2}), F64({1, 1 + 1e-9, 1.0003}), F64({-1, 0.5, 2})}) {
    const Tensor a = MatMul(turn * values, Transpose(turn));
    ExpectSameUnderTransforms(
        [](const Tensor& m) { return MatrixFunction([](const Tensor& x) { return Expm1(x); }, m); },
        [&](const Tensor& m) { return MatrixExp(symmetric(m)) - Identity(3); }, a, 1e-7);
  }
  const auto corner = [](const Tensor& a) {
    return Select(Flatten(MatrixFunction([](const Tensor& x) { return Log(x); }, a)), 0, 1);
  };
  const Tensor small = Identity(3) * F64({1e-8, 2e-8, 1});
  EXPECT_TRUE(Holds(Select(Flatten(Grad(corner)(small)), 0, 1), {}, {0.5e8 * std::numbers::ln2}, 1e-12));
}

TEST(MatrixFunctionTest, DifferentiatesWhatItCapturesAndRefusesAThirdOrder) {
  const Tensor a = F64({2, 1, 1, 2}, {2, 2});
  const auto f = [&](const Tensor& t) { return MatrixFunction([&](const Tensor& x) { return Exp(t * x); }, t * a); };
  ExpectSameUnderTransforms(
      f, [&](const Tensor& t) { return MatrixExp(t * t * a); }, Scalar(0.6), 1e-10);
  EXPECT_TRUE(
      FailsWith(Grad(Grad(Grad([&](const Tensor& t) { return Sum(f(t)); })))(Scalar(0.6)), "beyond the second"));
  EXPECT_TRUE(FailsWith(MatrixFunction([](const Tensor& x) { return Sum(x); }, a), "must keep the shape"));
}

TEST(MatrixSqrtTest, AGraphFileKeepsThreeOrdersOfItsDerivatives) {
  const std::string path = TemporaryPath("root.graph");
  ASSERT_TRUE(Succeeds(SaveGraph(TraceGraph(MatrixSqrt, Identity(1)).value(), path)));
  const FunctionPtr loaded = MakeFunction("root", LoadGraph(path).value()).value();
  const auto third = Grad(Grad(Grad([&](const Tensor& x) {
    Tensor root;
    loaded->Call({x * Identity(1)}, {&root, 1});
    return Sum(root);
  })));
  EXPECT_TRUE(Holds(third(Scalar(4.0)), {}, {3.0 / 256}, 1e-14));
  EXPECT_TRUE(FailsWith(Grad(third)(Scalar(4.0)), "keeps only three orders"));
}

TEST(MatrixSqrtTest, HasDerivativesAtEqualEigenvalues) {
  EXPECT_TRUE(Holds(MatrixSqrt(F64({5, 4, 4, 5}, {2, 2})), {2, 2}, {2, 1, 1, 2}, 1e-14));
  EXPECT_TRUE(Holds(MatrixSqrt(Ones({4, 4})), {4, 4}, std::vector<double>(16, 0.5), 1e-6));
  EXPECT_TRUE(FailsWith(MatrixSqrt(F64({1, 2, 2, 1}, {2, 2})), "MatrixSqrt: the matrix has a negative eigenvalue"));
  ExpectDerivativesMatchDifferences(MatrixSqrt, 4 * Identity(3));
  ExpectDerivativesMatchDifferences(MatrixSqrt, 3 * Identity(3) + Sample({3, 3}));
}

TEST(NearestRotationTest, IsNeverAReflectionAndHasDerivativesAtARotation) {
  const Tensor r = So3Exp(F64({0.3, -1, 2}));
  for (const Tensor& stretch : {F64({1, 1, 1}), F64({3, 2, 0}), F64({3, 2, -1})}) {
    EXPECT_TRUE(Matches(NearestRotation(r * stretch), r, 1e-14));
    ExpectDerivativesMatchDifferences(NearestRotation, r * stretch);
  }
}

TEST(PinvTest, GivesTheShortestSolutionAndHasDerivativesAtEqualSingularValues) {
  EXPECT_TRUE(Holds(Lstsq(F64({1, -1, 1, 0, 1, 1, 1, 2}, {4, 2}), F64({0, 2, 1, 3})), 2, {1.1, 0.8}, 1e-14));
  EXPECT_TRUE(Holds(Lstsq(F64({1, 1, 2, 2}, {2, 2}), F64({2, 4}, {2, 1})), {2, 1}, {1, 1}, 1e-14));
  EXPECT_TRUE(FailsWith(Lstsq(Ones({3, 2}), Ones(2)), "Lstsq: cannot solve"));
  const auto pinv = [](const Tensor& a) { return Pinv(a); };
  ExpectDerivativesMatchDifferences(pinv, Slice(Identity(3), 1, 0, 2));
  ExpectDerivativesMatchDifferences(pinv, Sample({2, 3}) + Slice(Identity(3), 0, 0, 2));
  const auto of_rank_one = [](const Tensor& v) { return Pinv(Unsqueeze(v, 1) * Sin(Slice(v, 0, 0, 2))); };
  ExpectDerivativesMatchDifferences(of_rank_one, F64({1, 2, -0.5}));
}

TEST(CholeskySolveTest, SolvesForVectorsAndMatrices) {
  const Tensor factor = F64({2, 0, 1, 3}, {2, 2});
  EXPECT_TRUE(Holds(CholeskySolve(factor, F64({8, 22})), 2, {1, 2}, 1e-15));
  EXPECT_TRUE(Matches(CholeskySolve(factor, F64({4, 2, 2, 10}, {2, 2})), Identity(2), 1e-15));
}

TEST(RotationsTest, TheExponentialsAreThoseOfMatricesAndTheLogarithmsUndoThem) {
  EXPECT_TRUE(Holds(Cross(F64({1, 2, 3}), F64({4, 5, 6})), 3, {-3, 6, -3}));
  EXPECT_TRUE(Holds(So3Exp(F64({0, 0, std::numbers::pi / 2})), {3, 3}, {0, -1, 0, 1, 0, 0, 0, 0, 1}, 1e-15));
  for (const double angle : {0.0, 1e-200, 1e-8, 0.199, 0.2, 0.999, 1.001, 2.001, 3.0, std::numbers::pi - 1e-9}) {
    for (const Tensor& axis : {F64({1, 0, 0}), F64({0, -0.8, 0.6}), F64({2, -1, -2}) / 3, F64({0.36, 0.48, 0.8})}) {
      const Tensor twist = Concat({F64({1, -2, 0.5}), angle * axis});
      const auto by_matrix = [](const Tensor& v) {
        return MatrixExp(Pad(Concat({Hat(Slice(v, 0, 3, 6)), Unsqueeze(Slice(v, 0, 0, 3), 1)}, 1), {{0, 1}, {0, 0}}));
      };
      const auto round_trip = [](const Tensor& v) { return Se3Log(Se3Exp(v)); };
      EXPECT_TRUE(Matches(Se3Exp(twist), by_matrix(twist), 1e-14)) << angle;
      EXPECT_TRUE(Matches(Jacobian(Jacobian(Se3Exp))(twist), Jacobian(Jacobian(by_matrix))(twist), 1e-13)) << angle;
      EXPECT_TRUE(Matches(round_trip(twist), twist, 1e-14)) << angle;
      EXPECT_TRUE(Matches(Jacobian(round_trip)(twist), Identity(6), 1e-13)) << angle;
      EXPECT_TRUE(Matches(Jacobian(Jacobian(round_trip))(twist), Zeros({6, 6, 6}, DType::kF64), 1e-12)) << angle;
    }
  }
  EXPECT_TRUE(Holds(Abs(So3Log(Identity(3) * F64({-1, 1, -1}))), 3, {0, std::numbers::pi, 0}, 1e-15));
  EXPECT_TRUE(FailsWith(So3Log(Ones({4, 4})), "So3Log: needs a floating tensor whose shape ends in"));
}

TEST(RotationsTest, QuaternionsActAsTheirMatricesDo) {
  const Tensor a = Sample({5, 4}, 1);
  const Tensor b = Sample(4, 2);
  const Tensor v = Sample({5, 3}, 3);
  EXPECT_TRUE(Holds(QuaternionMultiply(F64({0, 1, 0, 0}), F64({0, 0, 1, 0})), 4, {0, 0, 0, 1}));
  EXPECT_TRUE(Matches(QuaternionToMatrix(QuaternionMultiply(a, b)),
                      MatMul(QuaternionToMatrix(a), QuaternionToMatrix(b)), 1e-14));
  EXPECT_TRUE(Matches(QuaternionRotate(QuaternionConjugate(b), v), MatMul(v, QuaternionToMatrix(b)), 1e-14));
  const Tensor unit = a * Sign(Slice(a, 1, 0, 1)) / Norm(a, 1, {.keep_dims = true});
  EXPECT_TRUE(Matches(MatrixToQuaternion(QuaternionToMatrix(a)), unit, 1e-14));
  EXPECT_TRUE(Matches(QuaternionExp(QuaternionLog(a)), unit, 1e-14));
}

TEST(InterpTest, FollowsTheBrokenLineAndIsLevelBeyondIt) {
  const Tensor knots = F64({0, 1, 3, 4, 8});
  const Tensor values = F64({0, 10, 0, 2, 4});
  EXPECT_TRUE(Holds(Interp(F64({-kInf, 0, 0.5, 1, 2, 3.5, 6, 8, 9, kNan}), knots, values), 10,
                    {0, 0, 5, 10, 5, 1, 3, 4, 4, kNan}));
  EXPECT_TRUE(Holds(Interp(Scalar(0.25), F64({0, 1}), F64({0, 4, 4, 8}, {2, 2})), 2, {1, 5}));
  EXPECT_TRUE(FailsWith(Interp(Scalar(0.5), values, knots), "Interp: the knots must rise strictly"));
  ExpectDerivativesMatchDifferences([&](const Tensor& p) { return Interp(Square(p), knots + p, values * p); },
                                    F64({0.9, 1.3, 0.2, 2.1, 1.7}));
}

}  // namespace
}  // namespace spool
