#include "tests/under_transforms.h"

namespace spool {
namespace {

// The first power of x that reaches 7.
Tensor FirstPower(const Tensor& x) {
  return While([](const Tensor& v) { return v < 7; }, [&](const Tensor& v) { return v * x; }, x);
}

TEST(WhilePullbackTest, EachExampleHasItsOwnNumberOfSteps) {
  const Tensor x = F64({2, 3, 9, 1.01, 1.001});
  const Tensor power = Ceil(std::log(7) / Log(x));
  const Tensor first = power * Pow(x, power - 1);
  EXPECT_TRUE(Matches(Vmap(Grad(FirstPower))(x), first, 1e-11));
  EXPECT_TRUE(Matches(Compile(Vmap(Grad(FirstPower)))(x), first, 1e-11));
  EXPECT_TRUE(Matches(Compile(Grad([](const Tensor& all) { return Sum(Vmap(FirstPower)(all)); }))(x), first, 1e-11));
  EXPECT_TRUE(Matches(Vmap(Vmap(Grad(FirstPower)))(Stack({x, Flip(x, 0)})), Stack({first, Flip(first, 0)}), 1e-11));
  EXPECT_TRUE(Matches(Compile(Vmap(Hessian(FirstPower)))(x), first * (power - 1) / x, 1e-11));
  EXPECT_TRUE(Holds(Vmap(Grad(FirstPower))(Zeros(0, DType::kF64)), 0, {}));
}

TEST(WhilePullbackTest, AgreesWithThePlainLoopUnderEveryTransform) {
  const auto power = [](const Tensor& x) { return Pow(x, StopGradient(Ceil(std::log(7) / Log(x)))); };
  ExpectSameUnderTransforms(FirstPower, power, Scalar(1.3), 1e-11);
}

TEST(WhilePullbackTest, RightForEveryLengthAroundTheNumberOfCheckpoints) {
  // So large a carry gets the fewest checkpoints.
  const Tensor x = Sample(4000, 1);
  const auto f = [](const Tensor& start, const Tensor& steps) {
    using Carry = std::pair<Tensor, Tensor>;
    const auto step = [&](const Carry& c) {
      return Carry(c.first + 0.01 * Sin(c.first * start + c.second), c.second + 1);
    };
    return Sum(
        Square(While([&](const Carry& c) { return c.second < steps; }, step, Carry(start, ZerosLike(steps))).first));
  };
  const auto compiled = Compile(Grad(f));
  for (const int64_t steps : {0, 1, 2, 11, 12, 13, 14, 77, 78, 79, 400})
    EXPECT_TRUE(Matches(compiled(x, Scalar(steps)), Grad(f)(x, Scalar(steps)), 1e-12)) << steps;
}

TEST(WhilePullbackTest, TheBodyNeverRunsWhereTheLoopWouldNotHaveRunIt) {
  const Tensor table = F64({2, 3, 5});
  const auto product = [&](const Tensor& x, const Tensor& from) {
    using Carry = std::pair<Tensor, Tensor>;
    const auto step = [&](const Carry& c) { return Carry(c.first * x * Take(table, c.second), c.second + 1); };
    return While([](const Carry& c) { return c.second < 3; }, step, Carry(x, from)).first;
  };
  EXPECT_TRUE(Holds(Vmap(Grad(product))(F64({1, 1, 1, 1}), Constant<int64_t>({7, 0, 2, 3})), 4, {1, 120, 10, 1}));
}

TEST(WhilePullbackTest, RepeatsTheDrawsOfTheForwardPass) {
  Generator rng(3);
  // The result is x times the product of the draws, whichever they were.
  const auto grown = [&](const Tensor& x) {
    const auto step = [&](const Tensor& v) { return v * (1 + RandomUniform({}, rng)); };
    return While([](const Tensor& v) { return v < 100; }, step, x);
  };
  const Tensor x = Constant<float>({1, 30, 200, 0.01});
  for (const auto& both : {Vmap(ValueAndGrad(grown))(x), Compile(Vmap(ValueAndGrad(grown)))(x)}) {
    const auto& [value, gradient] = both;
    EXPECT_TRUE(Matches(gradient * x, value, 1e-5));
  }
}

}  // namespace
}  // namespace spool
