#include <map>

#include "tests/expect.h"

namespace spool {
namespace {

Tensor Polynomial(const Tensor& a, const Tensor& b, int power) { return Sum(a * Pow(b, power)); }

TEST(GradTest, DifferentiatesTheChosenArguments) {
  const Tensor a = F64({1, 2});
  const Tensor b = Scalar(3.0);
  EXPECT_TRUE(Holds(Grad(Polynomial)(a, b, 3), 2, {27, 27}));
  EXPECT_TRUE(Holds(Grad<1>(Polynomial)(a, b, 3), {}, {81}));
  const auto [value, gradients] = ValueAndGrad<1, 0>(Polynomial)(a, b, 2);
  EXPECT_TRUE(
      AllMatch({value, std::get<0>(gradients), std::get<1>(gradients)}, {Scalar(27.0), Scalar(18.0), F64({9, 9})}));
}

TEST(GradTest, OneTensorPassedTwiceIsTwoArguments) {
  const Tensor x = Scalar(2.0);
  const auto [by_a, by_b] = Grad<0, 1>(Polynomial)(x, x, 3);
  EXPECT_TRUE(AllMatch({by_a, by_b}, {Scalar(8.0), Scalar(24.0)}));
}

TEST(GradTest, GradientsComeInTheStructureOfTheArgument) {
  using Parameters = std::map<std::string, std::vector<Tensor>>;
  const auto f = [](const Parameters& p) { return p.at("w")[0] * Sum(p.at("w")[1]) + p.at("b")[0]; };
  const Parameters gradient = Grad(f)(Parameters{{"w", {Scalar(2.0), F64({3, 4})}}, {"b", {Scalar(5.0), Scalar(6.0)}}});
  EXPECT_TRUE(AllMatch(gradient.at("w"), {Scalar(7.0), F64({2, 2})}));
  EXPECT_TRUE(AllMatch(gradient.at("b"), {Scalar(1.0), Scalar(0.0)}));
}

TEST(GradTest, AuxiliaryResultsPassThrough) {
  const auto f = [](const Tensor& x) { return WithAux{x * x, std::pair(x + 1, std::string("note"))}; };
  const auto [gradient, aux] = Grad(f)(Scalar(3.0));
  EXPECT_TRUE(AllMatch({gradient, aux.first * 2}, {Scalar(6.0), Scalar(8.0)}));
  EXPECT_EQ(aux.second, "note");
}

TEST(GradTest, DifferentiatesVariablesThatTheFunctionReads) {
  const Variable w(F64({1, 2}));
  const Variable b(Scalar(3.0));
  const auto loss = [&](const Tensor& x) { return Sum(w * x * w) * b; };
  EXPECT_TRUE(AllMatch(Grad(loss, {b, w})(F64({1, 10})), {Scalar(41.0), F64({6, 120})}));
  EXPECT_TRUE(Holds(ValueAndGrad(loss, {w})(F64({1, 1})).value, {}, {15}));
  const auto [value, pullback] = Vjp([&] { return w * b; }, std::vector{w, b});
  EXPECT_TRUE(AllMatch(pullback(F64({1, 10})), {F64({3, 30}), Scalar(21.0)}));
  const auto curvature = Grad([&] { return Sum(Grad(loss, {w})(F64({1, 10}))[0]); }, {w});
  EXPECT_TRUE(AllMatch(curvature(), {F64({6, 60})}));
}

TEST(GradTest, APullbackCanBeCalledManyTimes) {
  const auto f = [](const Tensor& a, const Tensor& b) { return std::pair(a * b, Sum(a)); };
  const auto [value, pullback] = Vjp(f, F64({1, 2}), Scalar(3.0));
  EXPECT_TRUE(Holds(value.first + 1, 2, {4, 7}));
  EXPECT_TRUE(Holds(std::get<0>(pullback({F64({1, 10}), Scalar(100.0)})), 2, {103, 130}));
  EXPECT_TRUE(Holds(std::get<1>(pullback({F64({5, 1}), Scalar(0.0)})), {}, {7}));
  EXPECT_TRUE(FailsWith(std::get<1>(pullback({Ones(3), Scalar(0.0)})), "Vjp: the seed for f64[2] is f32[3]"));
}

TEST(GradTest, GradientsHaveTheDTypeOfTheirSource) {
  const auto f = [](const Tensor& x) { return Sum(x * F64({1, 2})); };
  EXPECT_TRUE(Matches(Grad(f)(Ones(2, DType::kBF16)), Cast(F64({1, 2}), DType::kBF16)));
}

TEST(GradTest, RefusesWhatHasNoGradient) {
  EXPECT_TRUE(
      FailsWith(Grad(Square)(Ones(3)), "Grad: the function must return one floating number, but it gave f32[3]"));
  EXPECT_TRUE(FailsWith(Grad(Square)(Scalar(3)), "Grad: cannot differentiate with respect to i32[]"));
  EXPECT_TRUE(FailsWith(Grad([] { return Scalar(1.0); }, {Variable(Arange(2))})()[0], "i64[2], which is not floating"));
  EXPECT_TRUE(FailsWith(Grad(StopGradient, {.unconnected = Unconnected::kError})(Scalar(1.0)), "has no effect"));
}

TEST(GradTest, TheValueComesBackEvenIfItIsAConstantOrAnError) {
  EXPECT_TRUE(Holds(ValueAndGrad([](const Tensor&) { return Scalar(3.0); })(Scalar(1.0)).value, {}, {3}));
  EXPECT_TRUE(
      FailsWith(ValueAndGrad([](const Tensor& x) { return Take(x, Scalar(2)); })(F64({1})).value, "Take: index 2"));
}

}  // namespace
}  // namespace spool
