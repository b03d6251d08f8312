#include "tests/expect.h"

namespace spool {
namespace {

GradientRegistry Planted(const OpDef& op, const GradientRule& rule) {
  GradientRegistry registry = GradientRegistry::Default();
  EXPECT_TRUE(Succeeds(registry.Remove(op)));
  EXPECT_TRUE(Succeeds(registry.Register(op, rule)));
  return registry;
}

TEST(CheckGradientsTest, NamesTheInputTheElementAndBothValuesOfAWrongSign) {
  const GradientRegistry registry = Planted(ops::kSquare, {Reads::kInput, [](const Step& s) { return -2 * s.x(); }});
  const auto f = [](const Tensor& a, const Tensor& b) { return a + Square(Select(b, 0, 1)); };
  const Tensor inputs[] = {Ones(3), Constant<float>({9, 9, 9, 0, 0, 4}, {2, 3})};
  EXPECT_EQ(CheckGradients(f, inputs, {.registry = &registry}).message(),
            "CheckGradients: at order 1 (forward), the derivative of element [2] of output 0 with respect to element "
            "[1,2] of input 1 is -8, but finite differences give 8");
  EXPECT_TRUE(
      FailsWith(CheckGradients(f, inputs, {.forward = false, .registry = &registry}),
                "(reverse), the derivative of element [2] of output 0 with respect to element [1,2] of input 1 is -8"));
  EXPECT_TRUE(Succeeds(CheckGradients(f, inputs, {.order = 2})));
}

TEST(CheckGradientsTest, CatchesAMissingBroadcast) {
  // This rule takes one row of the cotangent, where it should sum over the rows that `b` was broadcast to.
  const auto add = CustomGradient(
      Add, [](const Tensor&, const Tensor&, const Tensor&, const Tensor& g) { return std::pair(g, Select(g, 0, 0)); });
  EXPECT_TRUE(FailsWith(
      CheckGradients(add, {Sample({2, 3}), Sample(3)}),
      "element [1,0] of output 0 with respect to element [0] of input 1 is 0, but finite differences give 1"));

  // This one does not spread the cotangent back over the input.
  const GradientRegistry registry = Planted(ops::kSum, {Reads::kNothing, [](const Step& s) { return s.g(); }});
  EXPECT_TRUE(FailsWith(CheckGradients([](const Tensor& x) { return Sum(x); }, Sample(3), {.registry = &registry}),
                        "the rule for Sum gave f64[] for input 0, which is f64[3]"));
}

TEST(CheckGradientsTest, CatchesANormThatTakesItsSavedStatisticsAsConstants) {
  const auto norm = [](const Tensor& x) { return LayerNorm(x, {}, {}, {.eps = 0}); };
  const auto with_statistics = [&](Tensor (*keep)(const Tensor&)) {
    return CustomGradient(norm, [keep](const Tensor& x, const Tensor&, const Tensor& g) {
      const Tensor mean = keep(Mean(x));
      const Tensor scale = keep(Rsqrt(Mean(Square(x - mean))));
      const Tensor y = (x - mean) * scale;
      return scale * (g - Mean(g) - y * Mean(g * y));
    });
  };
  EXPECT_TRUE(Succeeds(CheckGradients(with_statistics(StopGradient), Sample(4), {.order = 1})));
  EXPECT_TRUE(FailsWith(CheckGradients(with_statistics(StopGradient), Sample(4), {.order = 2}), "at order 2"));
  EXPECT_TRUE(Succeeds(CheckGradients(with_statistics([](const Tensor& x) { return x; }), Sample(4), {.order = 2})));
}

TEST(CheckGradientsTest, CatchesARuleThatIsNotLinearInItsCotangent) {
  const auto f = CustomGradient(Neg, [](const Tensor&, const Tensor&, const Tensor& g) { return -g * g; });
  EXPECT_TRUE(FailsWith(CheckGradients(f, Sample(3), {.forward = false}), "along a random direction"));
}

TEST(CheckGradientsTest, CatchesNan) {
  const auto f = CustomGradient(Neg, [](const Tensor&, const Tensor&, const Tensor& g) { return g * kNan; });
  EXPECT_TRUE(FailsWith(CheckGradients(f, Sample(3)), "nan"));
}

TEST(CheckGradientsTest, RefusesWhatItCannotCheck) {
  EXPECT_TRUE(
      FailsWith(CheckGradients([](const Tensor& x) { return Cast(x, DType::kF32); }, Ones(2)), "must compute in f64"));
  EXPECT_TRUE(FailsWith(CheckGradients(Square, Arange(2)), "needs a floating input"));
  EXPECT_TRUE(FailsWith(CheckGradients(Square, Ones(2), {.order = 0}), "an order of at least 1"));
  EXPECT_TRUE(FailsWith(CheckGradients(Add, {Ones(2), Ones(3)}), "Add: cannot broadcast"));
}

}  // namespace
}  // namespace spool
