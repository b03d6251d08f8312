#include <map>
#include <thread>

#include "tests/expect.h"

namespace spool {
namespace {

TEST(JvpTest, TakesSeveralArgumentsAndGivesTrees) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    return std::map<std::string, Tensor>{{"product", a * b}, {"constant", Ones(2)}, {"place", ArgMax(a, 0)}};
  };
  const auto [value, tangent] = Jvp(f, std::tuple(F64({1, 2}), Scalar(3.0)), {F64({10, 20}), Scalar(1.0)});
  EXPECT_TRUE(Holds(value.at("product"), 2, {3, 6}));
  EXPECT_TRUE(Holds(tangent.at("product"), 2, {31, 62}));
  EXPECT_TRUE(Matches(tangent.at("constant"), Zeros(2)));
  EXPECT_TRUE(Matches(tangent.at("place"), Scalar<int64_t>(0)));
}

TEST(JvpTest, AVariableStoresThePlainValue) {
  const auto f = [](const Tensor& x) { return Variable(x * x) * x; };
  EXPECT_TRUE(Holds(Jvp(f, Scalar(3.0), Scalar(1.0)).tangent, {}, {9}));
}

TEST(JvpTest, RefusesTangentsThatDoNotFit) {
  EXPECT_TRUE(FailsWith(Jvp(Square, Ones(3), Ones(2)).tangent, "Jvp: the tangent for f32[3] is f32[2]"));
  EXPECT_TRUE(FailsWith(Jvp(Square, Arange(3), Arange(3)).tangent, "i64[3], which is not floating"));
  const auto first = [](const std::vector<Tensor>& x) { return x[0]; };
  EXPECT_TRUE(FailsWith(Jvp(first, std::vector{Ones(1)}, {}).tangent, "got 0 tangents for 1 tensors"));
}

TEST(JvpTest, ATrackedTensorIsRefusedOnAnotherThread) {
  const auto elsewhere = [](const Tensor& x) {
    Tensor y;
    std::thread([&] { y = x * 2; }).join();
    return y;
  };
  EXPECT_TRUE(FailsWith(Jvp(elsewhere, Scalar(1.0), Scalar(1.0)).tangent, "Jvp is tracking this tensor"));
  EXPECT_TRUE(FailsWith(Grad(elsewhere)(Scalar(1.0)), "a tape is tracking this tensor"));
  EXPECT_TRUE(FailsWith(Vmap(elsewhere)(Ones(2)), "Use it on the thread and in the context of its Vmap"));
}

class JacobianTest : public testing::TestWithParam<JacobianMode> {
 protected:
  const JacobianOptions options{.mode = GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, JacobianTest, testing::Values(JacobianMode::kForward, JacobianMode::kReverse),
                         [](const auto& test) { return test.param == JacobianMode::kForward ? "Forward" : "Reverse"; });

TEST_P(JacobianTest, HasTheAxesOfTheResultAndThenOfTheArgument) {
  const Tensor matrix = Sample({2, 3});
  EXPECT_TRUE(Matches(Jacobian<1>(MatMul, options)(matrix, Sample(3)), matrix));
  EXPECT_TRUE(
      Holds(Jacobian(MatMul, options)(matrix, F64({1, 2, 3})), {2, 2, 3}, {1, 2, 3, 0, 0, 0, 0, 0, 0, 1, 2, 3}));
  EXPECT_TRUE(Holds(Jacobian(Square, options)(Ones(0)), {0, 0}, {}));
}

TEST_P(JacobianTest, GivesABlockForEachPairOfTensorsFromOneCall) {
  int calls = 0;
  const auto f = [&](const Tensor& a, const Tensor& b) { return WithAux{std::pair(a * b, Sum(a)), ++calls}; };
  const auto [rows, aux] = Jacobian<0, 1>(f, options)(F64({1, 2}), Scalar(3.0));
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_TRUE(AllMatch({std::get<0>(rows[0]), std::get<1>(rows[0]), std::get<0>(rows[1]), std::get<1>(rows[1])},
                       {F64({3, 0, 0, 3}, {2, 2}), F64({1, 2}), F64({1, 1}), Scalar(0.0)}));
  EXPECT_EQ(aux, 1);
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(Holds(Jacobian(f, options)(F64({1, 2}), Scalar(3.0)).value.second, 2, {1, 1}));
}

TEST_P(JacobianTest, AllItsEntriesBelongToOneRandomDraw) {
  Generator rng(0);
  const auto noisy = [&](const Tensor& x) {
    const Tensor noise = RandomNormal(3, rng, {.dtype = DType::kF64});
    return WithAux{noise * Sum(x), noise};
  };
  const auto [jacobian, noise] = Jacobian(noisy, options)(F64({1, 2}));
  EXPECT_TRUE(Matches(jacobian, Stack({noise, noise}, 1)));
}

TEST_P(JacobianTest, PassesErrorsOn) {
  EXPECT_TRUE(
      FailsWith(Jacobian(MatMul, options)(Ones({2, 3}), Ones(2)), "MatMul: cannot multiply f32[2,3] by f32[2]"));
  EXPECT_TRUE(FailsWith(Jacobian(Square, options)(Arange(2)), "Jacobian: cannot differentiate with respect to i64[2]"));
}

Tensor Rosenbrock(const Tensor& x, const Tensor& y) { return Square(1 - x) + 100 * Square(y - x * x); }

TEST(HessianTest, MatchesTheClosedFormForRosenbrocksFunction) {
  const auto rows = Hessian<0, 1>(Rosenbrock)(Scalar(2.0), Scalar(3.0));
  EXPECT_TRUE(Holds(Stack({std::get<0>(rows[0]), std::get<1>(rows[0]), std::get<0>(rows[1]), std::get<1>(rows[1])}), 4,
                    {3602, -800, -800, 200}));
  const auto [along_x, along_y] = Hvp(Rosenbrock, std::pair(Scalar(2.0), Scalar(3.0)), {Scalar(1.0), Scalar(10.0)});
  EXPECT_TRUE(Holds(Stack({along_x, along_y}), 2, {-4398, 1200}));
}

}  // namespace
}  // namespace spool
