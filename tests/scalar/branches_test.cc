#include <spool/ir/scalar/scalar_function.h>

#include "tests/scalar/differences.h"

namespace spool {
namespace {

// Kepler's equation, by as many steps of Newton's method as it takes.
template <class T>
Eigen::VectorX<T> Anomaly(const Eigen::VectorX<T>& z) {
  using std::abs, std::cos, std::sin;
  T angle = z[0];
  for (T step = 1; abs(step) > 1e-13; angle -= step)
    step = (angle - z[1] * sin(angle) - z[0]) / (1 - z[1] * cos(angle));
  return Eigen::Vector<T, 1>(angle);
}

template <class T>
T Ramp(T x) {
  return x < 0 ? x * x : 3 * x;
}

TEST(BranchesTest, LoopsUntilTheDataSayStop) {
  ExpectLikePlain(Lift(Anomaly<Real>), Anomaly<double>, Sample({30, 2}, 0, 0.01, 0.8));
}

TEST(BranchesTest, RecordsEachPathOnceInACompiledFunction) {
  std::map<bool, int> calls;
  const auto gradient = Compile(Grad(Lift([&](Real x) {
    ++calls[x < 0];
    return Ramp(x);
  })));
  for (int i = 0; i < 20; ++i) {
    const double x = i % 2 == 0 ? i + 1 : -i;
    EXPECT_TRUE(Holds(gradient(Scalar(x)), {}, {x < 0 ? 2 * x : 3}));
  }
  EXPECT_EQ(gradient.cached_traces(), 1);
  EXPECT_EQ(calls[true], 1);
  // Before it takes a new path, it checks that the function is still the same.
  EXPECT_EQ(calls[false], 2);
}

TEST(BranchesTest, IsRightWithMorePathsThanItKeeps) {
  const auto stairs = Lift([](Real x) { return x * x * static_cast<int>(x); }, {.cache_size = 3});
  const Graph graph = TraceGraph(Vmap(Grad(stairs)), Sample(500, 0, 0, 40)).value();
  const auto function = MakeFunction("stairs", graph).value();
  for (int seed = 0; seed < 3; ++seed) {
    const Tensor x = Sample(500, seed, 0, 40);
    Tensor gradient;
    function->Call({x}, {&gradient, 1});
    EXPECT_TRUE(Matches(gradient, 2 * x * Floor(x), 1e-14));
  }
  for (const GraphNode& node : graph.nodes) {
    if (const auto* lifted = internal::ScalarFunction::In(Attrs(node.attrs))) {
      EXPECT_EQ(lifted->KnownPaths().size(), 3);
    }
  }
}

TEST(BranchesTest, TakesItsOwnPathAtEachStepOfAScan) {
  const auto ramp = Lift(Ramp<Real>);
  const auto rollout = [](const TensorFunction& f) {
    return Grad([f](const Tensor& u) {
      return Scan([&](const Tensor& h, const Tensor& e) { return std::pair(Sin(f(h + e)), h); }, Scalar(0.1), u).first;
    });
  };
  const auto want = rollout([](const Tensor& x) { return Where(x < 0, x * x, 3 * x); });
  EXPECT_TRUE(Matches(Compile(rollout(ramp))(Sample(12)), want(Sample(12)), 1e-12));
  EXPECT_TRUE(Matches(Compile(Vmap(rollout(ramp)))(Sample({9, 12})), Vmap(want)(Sample({9, 12})), 1e-12));
}

TEST(BranchesTest, IsTracedOnlyAtValuesThatItWouldMeet) {
  const auto picky = Lift([](Real x) {
    EXPECT_TRUE(x > 100);
    return x + 1;
  });
  const Variable offset(Scalar(200.0));
  const auto f = [&](const Tensor& x) {
    const Tensor shifted = x + offset;
    const auto step = [&](const Tensor& h, const Tensor& entry) {
      return std::pair(picky(h), picky(entry) + picky(Sum(shifted)));
    };
    return Scan(step, Checkpoint(picky)(Max(shifted)), shifted).first;
  };
  EXPECT_TRUE(Holds(Compile(Vmap(Grad(f)))(F64({1, 2, 4, 3}, {2, 2})), {2, 2}, {0, 1, 1, 0}));
}

Tensor RampWithLocalSlope(const Tensor& x) {
  const auto slope = std::make_unique<double>(5);
  return Lift([&](Real v) { return v < 0 ? *slope * v : v; })(x);
}

TEST(BranchesTest, NeverCallsAFunctionWhoseLocalsAreGone) {
  const auto compiled = Compile(Grad(RampWithLocalSlope));
  testing::internal::CaptureStderr();
  EXPECT_TRUE(Holds(compiled(Scalar(1.0)), {}, {1}));
  EXPECT_TRUE(Holds(compiled(Scalar(-1.0)), {}, {5}));
  EXPECT_NE(testing::internal::GetCapturedStderr().find("Call Lift outside"), std::string::npos);

  EXPECT_TRUE(Holds(Grad([](const Tensor& x) { return Sum(Vmap(RampWithLocalSlope)(x)); })(F64({1, -1})), 2, {1, 5}));

  Tensor result;
  MakeFunction("ramp", TraceGraph(RampWithLocalSlope, Scalar(1.0)).value()).value()->Call({Scalar(-1.0)}, {&result, 1});
  EXPECT_TRUE(FailsWith(result, "Call Lift outside"));
}

TEST(BranchesTest, RefusesANewPathOfAFunctionThatHasChanged) {
  double slope = 2;
  const auto compiled = Compile(Lift([&](Real x) { return x < 0 ? -slope * x : slope * x; }));
  EXPECT_TRUE(Holds(compiled(Scalar(1.0)), {}, {2}));
  slope = 3;
  EXPECT_TRUE(FailsWith(compiled(Scalar(-1.0)), "no longer does what it did"));
}

TEST(BranchesTest, SavesTheKnownPathsInAGraphFile) {
  const auto lifted = Lift([](Real x, const Eigen::Vector2<Real>& p) {
    return x < 0 ? p[0] * x * x : x < 5 ? sqrt(x) * p[1] : x;
  });
  const auto f = Vmap(Grad(lifted), {.in_axes = {0, kUnbatched}});
  const auto traced = MakeFunction("traced", TraceGraph(f, F64({-1, 1}), F64({2, 3})).value()).value();
  Tensor result;
  traced->Call({F64({-1, 1}), F64({2, 3})}, {&result, 1});
  ASSERT_TRUE(Succeeds(SaveGraph(traced->graph(), TemporaryPath("lifted.graph"))));
  const auto loaded = MakeFunction("loaded", LoadGraph(TemporaryPath("lifted.graph")).value()).value();
  loaded->Call({F64({4, -2}), F64({5, 8})}, {&result, 1});
  EXPECT_TRUE(Holds(result, 2, {2, -20}));
  loaded->Call({F64({4, 7}), F64({5, 8})}, {&result, 1});
  EXPECT_TRUE(FailsWith(result, "a branch that no call had taken"));
}

TEST(BranchesTest, RefusesPathsWhoseResultsDifferInShape) {
  const auto ragged = Lift([](const Reals& z) -> Reals { return z.head(z[0] > 0 ? 1 : 2); });
  EXPECT_TRUE(Holds(ragged(F64({-1, 2})), 2, {-1, 2}));
  EXPECT_TRUE(FailsWith(Vmap(ragged)(F64({1, 2, -1, 2}, {2, 2})),
                        "the shape [1] on one path through the function, and [2] on another"));
}

}  // namespace
}  // namespace spool
