#include <cmath>

#include "tests/expect.h"

namespace spool {
namespace {

// A user's elementwise op, for f64: hypot(a, b).
absl::Status HypotKernel(const CpuKernelCall& call) {
  call.ParallelFor(call.output().size(), 20, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      call.out<double>()[i] = std::hypot(call.in<double>(0)[i], call.in<double>(1)[i]);
    }
  });
  return absl::OkStatus();
}
constexpr CpuKernel kHypotKernel{HypotKernel};
constexpr GradientRule kHypotRule{{Reads::kA | Reads::kOutput, [](const Step& s) { return s.a() / s.y(); }},
                                  {Reads::kB | Reads::kOutput, [](const Step& s) { return s.b() / s.y(); }}};
constexpr OpDef kHypot{.name = "Hypot",
                       .op_class = OpClass::kElementwise,
                       .inputs = 2,
                       .shape_rule = FloatingElementwiseShape,
                       .cpu_kernel = &kHypotKernel,
                       .gradient = &kHypotRule};
Tensor Hypot(const Tensor& a, const Tensor& b) { return OpCall(kHypot, a, b).Run(); }

// A user's op of no class, with an attribute and no rule of its own: y[i] = scale * x[i] * x[0].
constexpr Attr<double> kScale("scale");
Tensor captured;
absl::Status TimesFirstKernel(const CpuKernelCall& call) {
  const absl::StatusOr<double> factor = captured.defined() ? captured.Item<double>() : call.attr(kScale);
  for (int64_t i = 0; i < call.output().size() && factor.ok(); ++i) {
    call.out<double>()[i] = *factor * call.in<double>(0)[i] * call.in<double>(0)[0];
  }
  return factor.status();
}
constexpr CpuKernel kTimesFirstKernel{TimesFirstKernel};
constexpr OpDef kTimesFirst{
    .name = "TimesFirst", .attrs = {&kScale}, .shape_rule = SameAsInputShape, .cpu_kernel = &kTimesFirstKernel};
Tensor TimesFirst(const Tensor& x) { return OpCall(kTimesFirst, x).Set(kScale, 2).Run(); }

Tensor TimesFirstCotangent(const Step& s) {
  return s.attr(kScale) * (s.g() * Select(s.x(), 0, 0) + Where(Arange(s.x().size()) == 0, Sum(s.g() * s.x()), 0));
}

TEST(UserOpTest, AnElementwiseOpBroadcastsAndWorksUnderEveryTransform) {
  EXPECT_TRUE(Holds(Hypot(F64({3, 0}, {2, 1}), F64({4, 0})), {2, 2}, {5, 3, 4, 0}));
  EXPECT_TRUE(Succeeds(CheckGradients(Hypot, {Sample({2, 1}), Sample(3)}, {.order = 3})));
  EXPECT_TRUE(Holds(Vmap(Grad(Hypot), {.in_axes = {0, kUnbatched}})(F64({3, 0}), Scalar(4.0)), 2, {0.6, 0}, 1e-15));
}

TEST(UserOpTest, AGeneralOpWorksUnderEveryTransformOnceItHasARule) {
  EXPECT_TRUE(Holds(Vmap(TimesFirst)(F64({1, 2, 3, 4}, {2, 2})), {2, 2}, {2, 4, 18, 24}));
  EXPECT_TRUE(FailsWith(Jacobian(TimesFirst)(F64({1, 2})), "the op TimesFirst has no gradient rule"));
  EXPECT_TRUE(FailsWith(Jvp(TimesFirst, F64({1}), F64({1})).tangent, "the op TimesFirst has no gradient rule"));

  GradientRegistry registry = GradientRegistry::Default();
  ASSERT_TRUE(
      Succeeds(registry.Register(kTimesFirst, {Reads::kInput, [](const Step& s) { return TimesFirstCotangent(s); }})));
  EXPECT_TRUE(Succeeds(CheckGradients(Vmap(TimesFirst), Sample({2, 3}), {.order = 3, .registry = &registry})));
}

TEST(UserOpTest, AKernelCannotReadATrackedTensorOnTheSide) {
  const auto f = [](const Tensor& x) {
    captured = x;
    return Sum(TimesFirst(F64({1, 2})));
  };
  EXPECT_TRUE(FailsWith(Grad(f)(Scalar(1.0)), "pass it to a custom op as an input instead of capturing it"));
  captured = {};
}

TEST(UserOpTest, AnOpWithOnlyADecompositionNeedsNoKernelOrRule) {
  static constexpr OpDef kCube{.name = "Cube",
                               .shape_rule = SameAsInputShape,
                               .decomposition = [](const AbstractOperation& op, absl::Span<Tensor> out) {
                                 out[0] = op.input(0) * Square(op.input(0));
                               }};
  const auto cube = [](const Tensor& x) { return OpCall(kCube, x).Run(); };
  EXPECT_TRUE(Holds(Vmap(Hessian(cube))(F64({1, 2})), 2, {6, 12}));
}

TEST(UserOpTest, AnOpWithNoWayToRunSaysSo) {
  static constexpr OpDef kBare{.name = "Bare", .shape_rule = SameAsInputShape};
  EXPECT_TRUE(FailsWith(OpCall(kBare, Ones(1)).Run(), "Bare: the op has no kernel for cpu:0"));
}

const auto kStableSoftplus =
    CustomGradient([](const Tensor& x) { return Log(1 + Exp(x)); },
                   [](const Tensor& x, const Tensor&, const Tensor& g) { return g * Sigmoid(x); });

TEST(CustomGradientTest, ReplacesTheDerivativeInBothModes) {
  EXPECT_TRUE(Holds(Grad(kStableSoftplus)(Scalar(1000.0)), {}, {1}));
  EXPECT_TRUE(Holds(Jvp(kStableSoftplus, Scalar(1000.0), Scalar(3.0)).tangent, {}, {3}));
  const auto total = [](const Tensor& x) { return Sum(Vmap(kStableSoftplus)(x)); };
  EXPECT_TRUE(Holds(Grad(total)(F64({1000, 0})), 2, {1, 0.5}));
}

TEST(CustomGradientTest, HigherOrdersDifferentiateTheRuleThroughTheResult) {
  const auto exp = CustomGradient(Exp, [](const Tensor&, const Tensor& y, const Tensor& g) { return g * y; });
  EXPECT_TRUE(Succeeds(CheckGradients(Vmap(exp), Sample({2, 3}), {.order = 3})));
}

TEST(CustomGradientTest, TakesAndGivesTrees) {
  using Tensors = std::vector<Tensor>;
  const auto f = CustomGradient(
      [](const Tensors& x, const Tensor& index, double scale) {
        return Tensors{x[0] * x[1] * scale, Take(x[0], index)};
      },
      [](const Tensors& x, const Tensor& index, double scale, const Tensors&, const Tensors& g) {
        return std::tuple(Tensors{ScatterAdd(g[0] * x[1] * scale, index, g[1], 0), g[0] * x[0] * scale}, Tensor());
      });
  const auto mapped = Vmap(
      [&](const Tensor& a, const Tensor& b) {
        return f(Tensors{a, b}, Constant<int64_t>({1}), 3.0);
      },
      {.in_axes = {0, kUnbatched}});
  EXPECT_TRUE(Succeeds(CheckGradients(mapped, {Sample({3, 2}), Sample({})}, {.order = 2})));
}

TEST(CustomGradientTest, CapturingATrackedTensorOrVariableIsAnError) {
  constexpr char kAdvice[] = "is not one of its arguments; pass it as one";
  const auto identity = [](const Tensor&, const Tensor&, const Tensor& g) { return g; };
  const auto capturing = [&](const Tensor& x) {
    return CustomGradient([&](const Tensor& y) { return x * y; }, identity)(Scalar(2.0));
  };
  EXPECT_TRUE(FailsWith(Grad(capturing)(Scalar(1.0)), kAdvice));
  EXPECT_TRUE(FailsWith(Jvp(capturing, Scalar(1.0), Scalar(1.0)).tangent, kAdvice));

  const Variable w(Scalar(3.0));
  const auto reading = CustomGradient([&](const Tensor& x) { return x * w; }, identity);
  EXPECT_TRUE(FailsWith(Grad(reading, {w})(Scalar(1.0))[0], kAdvice));
  EXPECT_TRUE(Holds(Grad(reading)(Scalar(1.0)), {}, {1}));
}

TEST(CustomGradientTest, RefusesABackwardResultThatDoesNotFit) {
  const auto sum = [](const Tensor& x) { return Sum(x); };
  const auto wrong_shape = CustomGradient(sum, [](const Tensor&, const Tensor&, const Tensor&) { return Ones(5); });
  EXPECT_TRUE(FailsWith(Grad(wrong_shape)(Ones(3)), "gave f32[5] for input 0, which is f32[3]"));
  const auto too_many =
      CustomGradient(sum, [](const Tensor& x, const Tensor&, const Tensor&) { return std::pair(x, x); });
  EXPECT_TRUE(FailsWith(Grad(too_many)(Ones(3)), "gave 2 tensors for 1"));
}

}  // namespace
}  // namespace spool
