#include <algorithm>

#include "tests/expect.h"

namespace spool {
namespace {

constexpr GradientRule kSlopeOfTen{Reads::kNothing, [](const Step&) { return 10; }};

TEST(RegistryTest, TheDefaultCoversEveryOpThatCanBeDifferentiated) {
  const std::vector<const OpDef*> listed = GradientRegistry::Default().List();
  for (const OpDef* op : ops::All()) {
    // These are differentiated through their decompositions.
    const std::string_view name = op->name;
    const bool decomposed =
        op->op_class == OpClass::kFused && (name.ends_with("Grad") || name.starts_with("Fused") ||
                                            op == &ops::kTimesSlope || op == &ops::kProd || op == &ops::kPad);
    const bool wanted = !op->uses_variables() && op != &ops::kCall && !decomposed;
    EXPECT_EQ(std::count(listed.begin(), listed.end(), op), wanted ? 1 : 0) << op->name;
  }
  EXPECT_TRUE(GradientRegistry::Default().Lookup("Exp").value()->differentiable());
  EXPECT_FALSE(GradientRegistry::Default().Lookup(ops::kArgMax).value()->differentiable());
}

TEST(RegistryTest, RefusesDuplicatesAndUnknownOps) {
  GradientRegistry registry = GradientRegistry::Default();
  EXPECT_TRUE(FailsWith(registry.Register(ops::kExp, kSlopeOfTen), "Exp has a rule already"));
  EXPECT_TRUE(FailsWith(registry.Register("Exq", kSlopeOfTen), "no op named \"Exq\""));
  EXPECT_TRUE(FailsWith(registry.Lookup("Exq").status(), "no op named \"Exq\""));
  EXPECT_TRUE(FailsWith(GradientRegistry().Lookup(ops::kExp).status(), "Exp has no gradient rule"));
  EXPECT_TRUE(FailsWith(GradientRegistry().Remove(ops::kExp), "not registered"));
}

TEST(RegistryTest, ACopyChangesWithoutTheDefault) {
  GradientRegistry registry = GradientRegistry::Default();
  ASSERT_TRUE(Succeeds(registry.Remove(ops::kExp)));
  ASSERT_TRUE(Succeeds(registry.Register("Exp", kSlopeOfTen)));
  ASSERT_TRUE(Succeeds(registry.Remove(ops::kSin)));
  ASSERT_TRUE(Succeeds(registry.RegisterNotDifferentiable(ops::kSin)));
  const auto f = [](const Tensor& x) { return Exp(x) + Sin(x); };
  EXPECT_TRUE(Holds(Grad(f, {.registry = &registry})(Scalar(0.0)), {}, {10}));
  EXPECT_TRUE(Holds(Jvp(f, Scalar(0.0), Scalar(1.0), {.registry = &registry}).tangent, {}, {10}));
  EXPECT_TRUE(Holds(Grad(f)(Scalar(0.0)), {}, {2}));
}

TEST(RegistryTest, AMissingRuleIsAnErrorOnlyWhereItIsNeeded) {
  GradientRegistry registry = GradientRegistry::Default();
  ASSERT_TRUE(Succeeds(registry.Remove(ops::kExp)));
  EXPECT_TRUE(FailsWith(Grad(Exp, {.registry = &registry})(Scalar(1.0)),
                        "the op Exp has no gradient rule for input 0; register"));
  EXPECT_TRUE(
      FailsWith(Jvp(Exp, Scalar(1.0), Scalar(1.0), {.registry = &registry}).tangent, "Exp has no gradient rule"));
  const auto aside = [](const Tensor& x) { return x * StopGradient(Exp(x)); };
  EXPECT_TRUE(Holds(Grad(aside, {.registry = &registry})(Scalar(0.0)), {}, {1}));
}

TEST(RegistryTest, ARuleCannotUseWhatItDidNotDeclare) {
  GradientRegistry registry;
  ASSERT_TRUE(Succeeds(registry.Register(ops::kExp, {Reads::kInput, [](const Step& s) { return s.y(); }})));
  EXPECT_TRUE(FailsWith(Grad(Exp, {.registry = &registry})(Scalar(1.0)), "uses a value that is not in its Reads"));
}

TEST(RuleTest, SlopesSurviveInTheTails) {
  EXPECT_NEAR(Values(Grad(Tanh)(Scalar(20.0F)))[0] / (4 * std::exp(-40.0)), 1, 1e-6);
  EXPECT_NEAR(Values(Grad(Sigmoid)(Scalar(40.0F)))[0] / std::exp(-40.0), 1, 1e-6);
  EXPECT_NEAR(Values(Grad(Expm1)(Scalar(-40.0F)))[0] / std::exp(-40.0), 1, 1e-6);
}

TEST(RuleTest, TheBranchNotTakenCannotSpoilAGradient) {
  const auto guarded = [](const Tensor& x) { return Sum(Where(x > 0, Log(x) * Sqrt(x), 0)); };
  EXPECT_TRUE(Holds(Grad(guarded)(F64({-1, 0, 1})), 3, {0, 0, 1}));
  EXPECT_TRUE(Holds(Hvp(guarded, F64({-1, 0, 1}), F64({1, 1, 1})), 3, {0, 0, 0}));
}

TEST(RuleTest, TheFourthDerivativeOfAGaussianAtZeroIsTwelve) {
  const auto with_number = [](const Tensor& x) { return Exp(-Pow(x, 2)); };
  const auto with_tensor = [](const Tensor& x) { return Exp(-Pow(x, Scalar(2.0))); };
  EXPECT_TRUE(Holds(Grad(Grad(Grad(Grad(with_number))))(Scalar(0.0)), {}, {12}));
  EXPECT_TRUE(Holds(Grad(Grad(Grad(Grad(with_tensor))))(Scalar(0.0)), {}, {12}));
  EXPECT_TRUE(Holds(Hessian(Hessian(with_tensor))(Scalar(0.0)), {}, {12}));
}

}  // namespace
}  // namespace spool
