// Every transform and context, on every kind of region: traced, it must do what plain C++ does.
#include <cmath>
#include <set>

#include "tests/expect.h"

namespace spool {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;
using TensorPair = std::pair<Tensor, Tensor>;

// What a region's function uses besides its argument.
struct Block {
  Tensor operator()(const Tensor& x) {
    EXPECT_TRUE(Succeeds(AssignAll({calls, weight}, {calls + 1, Clip(weight * 1.25, -0.9, 0.9)})));
    EXPECT_TRUE(Succeeds(AssignSlice(log, 0, Remainder(calls, 4), Reshape(calls, {1}))));
    const Tensor y = Sin(MatMul(x, weight)) * RandomUniform(3, rng, {.low = 0.5});
    return pauses ? y * PausedCosine(y) : y;
  }

  static Tensor PausedCosine(const Tensor& y) {
    const PauseRecording paused;
    return Cos(y);
  }

  std::vector<Tensor> State() const { return {weight, calls, log, rng.state()}; }

  Variable weight{Sample({3, 3}, 1, -1, 1, DType::kF32)};
  Variable calls{Scalar<int64_t>(0)};
  Variable log{Zeros(4, DType::kI64)};
  Generator rng{5};
  bool pauses = false;
};

struct Region {
  const char* name;
  // `traced` is false for the plain C++ that the region must match.
  Tensor (*run)(const Unary& f, const Tensor& x, const Tensor& turns, bool traced);
};

Tensor InCond(const Unary& f, const Tensor& x, const Tensor& turns, bool) {
  return Cond(turns > 0, f, Cos, x) + Cond(turns < 0, f, Sin, x);
}

Tensor InScan(const Unary& f, const Tensor& x, const Tensor&, bool) {
  const auto step = [&](const Tensor& carry, const Tensor& entry) {
    return TensorPair(f(carry + entry), carry * entry);
  };
  const auto [last, outputs] = Scan(step, x, Stack({x, Cos(x), -x}), {.reverse = true});
  return last + Sum(outputs, 0);
}

Tensor InWhile(const Unary& f, const Tensor& x, const Tensor& turns, bool) {
  return While([](const TensorPair& c) { return c.second > 0; },
               [&](const TensorPair& c) { return TensorPair(f(c.first), c.second - 1); }, TensorPair(x, turns))
      .first;
}

Tensor InCheckpoint(const Unary& f, const Tensor& x, const Tensor&, bool traced) {
  return traced ? Checkpoint(f)(x) : f(x);
}

template <auto kOuter, auto kInner>
Tensor InBoth(const Unary& f, const Tensor& x, const Tensor& turns, bool traced) {
  return kOuter([&](const Tensor& y) { return kInner(f, y, turns, traced); }, x, turns, traced);
}

constexpr Region kRegions[] = {{"Cond", InCond},
                               {"Scan", InScan},
                               {"While", InWhile},
                               {"Checkpoint", InCheckpoint},
                               {"CondInScan", InBoth<InScan, InCond>},
                               {"ScanInCheckpoint", InBoth<InCheckpoint, InScan>},
                               {"WhileInCond", InBoth<InCond, InWhile>},
                               {"CheckpointInWhile", InBoth<InWhile, InCheckpoint>}};

// A user's context, which takes the tanh in place of every sine.
class Retuning final : public DecoratorContext {
 public:
  explicit Retuning(AbstractContext* parent) : DecoratorContext(kKind, parent) {}
  OperationPtr CreateOperation() override { return OperationPtr(new Operation(this)); }

 private:
  struct Operation final : DecoratorOperation {
    explicit Operation(Retuning* context) : DecoratorOperation(kKind, context) {}
    absl::Status Execute(absl::Span<Tensor> outputs) override {
      if (&def() != &ops::kSin) return ExecuteInParent(outputs);
      const ContextScope in_parent(cast<DecoratorContext>(&context())->parent());
      outputs[0] = Tanh(input(0));
      return absl::OkStatus();
    }
  };
};

template <class Context>
Tensor Under(const Unary& f, const Tensor& x, Block&) {
  Context context(&CurrentContext());
  const ContextScope scope(context);
  return f(x);
}

Tensor Gradient(const Unary& f, const Tensor& x) {
  return Grad([&](const Tensor& y) { return Sum(Square(f(y))); })(x);
}
Tensor Tangent(const Unary& f, const Tensor& x) { return Jvp(f, x, Cos(x)).tangent; }
Tensor Mapped(const Unary& f, const Tensor& x) { return Vmap(f)(Stack({x, -x})); }
Tensor Narrowed(const Unary& f, const Tensor& x) {
  return WithMixedPrecision(DType::kBF16, [&] { return f(x); });
}

template <auto kOnly>
Tensor Alone(const Unary& f, const Tensor& x, Block&) {
  return kOnly(f, x);
}

template <auto kOuter, auto kInner>
Tensor Nested(const Unary& f, const Tensor& x, Block&) {
  return kOuter([&](const Tensor& y) { return kInner(f, y); }, x);
}

struct Transform {
  const char* name;
  Tensor (*run)(const Unary& f, const Tensor& x, Block& block);
};

const Transform kTransforms[] = {
    {"None", [](const Unary& f, const Tensor& x, Block&) { return f(x); }},
    {"Grad", Alone<Gradient>},
    {"GradOfVariable", [](const Unary& f, const Tensor& x,
                          Block& block) { return Grad([&] { return Sum(f(x)); }, {block.weight})()[0]; }},
    {"Jvp", Alone<Tangent>},
    {"Vmap", Alone<Mapped>},
    {"MixedPrecision", Alone<Narrowed>},
    {"JvpOfGrad", Nested<Tangent, Gradient>},
    {"GradOfJvp", Nested<Gradient, Tangent>},
    {"GradOfGrad", Nested<Gradient, Gradient>},
    {"VmapOfGrad", Nested<Mapped, Gradient>},
    {"GradOfVmap", Nested<Gradient, Mapped>},
    {"JvpOfVmap", Nested<Tangent, Mapped>},
    {"VmapOfVmap", Nested<Mapped, Mapped>},
    {"GradOfMixedPrecision", Nested<Gradient, Narrowed>},
    {"MixedPrecisionOfGrad", Nested<Narrowed, Gradient>},
    {"VmapOfMixedPrecision", Nested<Mapped, Narrowed>},
    {"NanCheck", Under<NanCheckContext>},
    {"Profiler", Under<ProfilingContext>},
    {"UsersContext", Under<Retuning>}};

enum class Tracing : uint8_t { kPlain, kCompiled, kFromGraph };

// Gives f(x, turns), traced and then called as a function.
Tensor ThroughGraph(const std::function<Tensor(const Tensor&, const Tensor&)>& f, const Tensor& x,
                    const Tensor& turns) {
  const absl::StatusOr<Graph> graph = [&] {
    const ContextScope outside(DefaultContext());
    return TraceGraph(f, Zeros(x.shape(), x.dtype()), Zeros({}, turns.dtype()));
  }();
  if (!graph.ok()) return ErrorTensor(graph.status());
  Tensor y;
  MakeFunction("f", *graph).value()->Call({x, turns}, {&y, 1});
  return y;
}

// The results of two calls, and the state after them.
std::vector<Tensor> RunTwice(const Transform& transform, const Region& region, Tracing way, bool pauses = false) {
  Block block{.pauses = pauses};
  const auto in_region = [&](const Tensor& x, const Tensor& turns) {
    return region.run(std::ref(block), x, turns, way != Tracing::kPlain);
  };
  const auto whole = [&](const Tensor& x, const Tensor& turns) {
    const auto f = [&](const Tensor& y) {
      return way == Tracing::kFromGraph ? ThroughGraph(in_region, y, turns) : in_region(y, turns);
    };
    return transform.run(f, x, block);
  };
  const auto compiled = Compile(whole);
  std::vector<Tensor> results;
  for (const int turns : {2, -1}) {
    const Tensor x = Sample(3, turns + 1, -1, 1, DType::kF32);
    results.push_back(way == Tracing::kCompiled ? compiled(x, Scalar(turns)) : whole(x, Scalar(turns)));
  }
  for (const Tensor& state : block.State()) results.push_back(state);
  return results;
}

class RegionsTest : public testing::TestWithParam<Region> {};
INSTANTIATE_TEST_SUITE_P(, RegionsTest, testing::ValuesIn(kRegions), [](const auto& test) { return test.param.name; });

TEST_P(RegionsTest, EveryTransformAndContextTreatsItAsItDoesPlainCode) {
  for (const Transform& transform : kTransforms) {
    const std::vector<Tensor> want = RunTwice(transform, GetParam(), Tracing::kPlain);
    for (const Tracing way : {Tracing::kCompiled, Tracing::kFromGraph}) {
      EXPECT_TRUE(AllMatch(RunTwice(transform, GetParam(), way), want, 1e-5))
          << transform.name << (way == Tracing::kCompiled ? ", compiled" : ", from a graph");
    }
  }
}

TEST_P(RegionsTest, ItRunsUnderAnAsyncContext) {
  const std::vector<Tensor> want = RunTwice(kTransforms[0], GetParam(), Tracing::kPlain);
  AsyncContext async;
  const ContextScope scope(async);
  EXPECT_TRUE(AllMatch(RunTwice(kTransforms[0], GetParam(), Tracing::kFromGraph), want, 1e-5));
}

TEST(RegionPauseTest, PausingTheTapeInsideMakesAConstant) {
  for (const Region& region : kRegions) {
    const std::vector<Tensor> want = RunTwice(kTransforms[1], region, Tracing::kPlain, /*pauses=*/true);
    EXPECT_TRUE(AllMatch(RunTwice(kTransforms[1], region, Tracing::kCompiled, /*pauses=*/true), want, 1e-5))
        << region.name;
  }
}

TEST_P(RegionsTest, TheNanCheckNamesTheOpInside) {
  const auto in_region = [&](const Tensor& x, const Tensor& turns) {
    return GetParam().run([](const Tensor& y) { return Where(IsNan(Sqrt(y - 9)), y, 0); }, x, turns, /*traced=*/true);
  };
  const auto checked = [&](const Tensor& x, const Tensor& turns) {
    NanCheckContext checking(&CurrentContext());
    const ContextScope scope(checking);
    return ThroughGraph(in_region, x, turns);
  };
  EXPECT_TRUE(FailsWith(checked(Ones(3), Scalar(1)), "Sqrt(f32[3]) gave NaN"));
  EXPECT_TRUE(FailsWith(Compile(checked)(Ones(3), Scalar(1)), "Sqrt(f32[3]) gave NaN"));
}

TEST_P(RegionsTest, TheProfilerCountsTheOpsInside) {
  const auto count = [&](bool traced) {
    const auto in_region = [&](const Tensor& x, const Tensor& turns) { return GetParam().run(Erf, x, turns, traced); };
    ProfilingContext profile(&CurrentContext());
    const ContextScope scope(profile);
    EXPECT_TRUE(
        Succeeds((traced ? ThroughGraph(in_region, Ones(3), Scalar(2)) : in_region(Ones(3), Scalar(2))).status()));
    return std::ranges::count(profile.events(), "Erf", &ProfileEvent::op);
  };
  EXPECT_GT(count(false), 0);
  EXPECT_EQ(count(true), count(false));
}

TEST_P(RegionsTest, AFlagThatItReadsIsFollowed) {
  const Flag negates(false);
  const auto f = [&](const Tensor& x, const Tensor& turns) {
    return GetParam().run([&](const Tensor& y) { return negates.Get() ? -y : y; }, x, turns, /*traced=*/true);
  };
  const auto compiled = Compile(f);
  for (const bool setting : {false, true, false}) {
    negates.Set(setting);
    EXPECT_TRUE(Matches(compiled(Sample(3), Scalar(1)), f(Sample(3), Scalar(1)), 1e-14));
  }
}

TEST(RegionFlagsTest, AScanThatTogglesAFlagDoesSoInEveryStep) {
  const Flag odd(false);
  const auto step = [&](const Tensor& carry, const Tensor& entry) {
    odd.Set(!odd.Get());
    return TensorPair(odd.Get() ? carry + entry : carry, carry);
  };
  EXPECT_TRUE(
      Holds(Compile([&](const Tensor& x) { return Scan(step, Scalar(0.0), x).first; })(F64({1, 10, 100})), {}, {101}));
  EXPECT_TRUE(odd.Get());
}

TEST(RegionFlagsTest, AWriteThatDependsOnATensorIsRefused) {
  const Flag flag(false);
  const auto setting = [&](const Tensor& x) {
    flag.Set(true);
    return x + 1;
  };
  EXPECT_TRUE(FailsWith(Compile([&](const Tensor& x) { return Cond(x > 0, setting, Neg, x); })(Scalar(-1)),
                        "Cond: its branches leave a flag"));
  const auto is_small = [](const Tensor& x) { return x < 0; };
  EXPECT_TRUE(FailsWith(Compile([&](const Tensor& x) { return While(is_small, setting, x); })(Scalar(1)),
                        "While: its functions leave a flag"));
  EXPECT_FALSE(flag.Get());
}

// Runs each test on an eager Vmap, and on a compiled one.
class BatchedRegionTest : public testing::TestWithParam<bool> {
 protected:
  template <class F>
  static Tensor Call(const F& f, const Tensor& x) {
    return GetParam() ? Compile(f)(x) : f(x);
  }
};
INSTANTIATE_TEST_SUITE_P(, BatchedRegionTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Compiled" : "Eager"; });

TEST_P(BatchedRegionTest, AnExampleCannotFailInABranchThatItDoesNotTake) {
  const auto look_up = [](const Tensor& i) {
    return Cond(
        i < 3,
        [&] {
          return Take(F64({5, 6, 7}), i);
        },
        [&] { return Cast(FloorDiv(12, i), DType::kF64); });
  };
  EXPECT_TRUE(Holds(Call(Vmap(look_up), Constant<int64_t>({6, 0, 2, 4})), 4, {2, 5, 7, 3}));
  EXPECT_TRUE(Holds(Call(Vmap(look_up), Constant<int64_t>({6, 4})), 2, {2, 3}));
  EXPECT_TRUE(
      Holds(Call(Vmap(Vmap(look_up)), Constant<int64_t>({6, 4, 0, 0, 1, 12}, {3, 2})), {3, 2}, {2, 3, 5, 5, 6, 1}));
  EXPECT_TRUE(Holds(Call(Vmap(look_up), Zeros(0, DType::kI64)), 0, {}));
  EXPECT_TRUE(FailsWith(Call(Vmap(look_up), Constant<int64_t>({6, -4})), "index -4 is out of range"));
}

TEST_P(BatchedRegionTest, AnExampleCannotHangInALoopThatItDoesNotEnter) {
  const auto doubled = [](const Tensor& x) {
    return While([](const Tensor& v) { return v < 10; }, [](const Tensor& v) { return 2 * v; }, x);
  };
  const auto guarded = [&](const Tensor& x) { return Cond(x > 0, doubled, Neg, x); };
  EXPECT_TRUE(Holds(Call(Vmap(guarded), F64({-1, 3, 0, 11})), 4, {1, 12, 0, 11}));
}

TEST_P(BatchedRegionTest, AnExampleThatHasLeftALoopReadsNoMore) {
  const auto rest = [](const Tensor& start) {
    const auto add = [](const TensorPair& c) {
      return TensorPair(c.first + 1, c.second + Take(F64({1, 10, 100}), c.first));
    };
    return While([](const TensorPair& c) { return c.first < 3; }, add, TensorPair(start, Scalar(0.0))).second;
  };
  EXPECT_TRUE(Holds(Call(Vmap(rest), Constant<int64_t>({7, 0, 2})), 3, {0, 111, 100}));
}

TEST_P(BatchedRegionTest, AnExampleCannotSpoilASharedGradient) {
  const auto loss = [](const Tensor& w) {
    const auto of_one = [&](const Tensor& x) {
      return Cond(
          Min(x) > 0, [&] { return MatMul(Log(x), w); }, [&] { return Sum(w); });
    };
    return Sum(Vmap(of_one)(F64({-1, 0, 2, 3}, {2, 2})));
  };
  EXPECT_TRUE(Holds(Call(Grad(loss), F64({1, 1})), 2, {1 + std::log(2), 1 + std::log(3)}, 1e-15));
}

TEST_P(BatchedRegionTest, EachExampleGetsItsOwnDrawsInBranchesAndLoops) {
  Generator rng(0);
  const auto draw = [&](int64_t count) { return RandomUniform(count, rng, {.dtype = DType::kF64}); };
  const auto drawing = [&](const Tensor& n) {
    const Tensor chosen = Cond(
        n > 1, [&] { return draw(2); },
        [&] {
          return Concat({draw(1), draw(1)});
        });
    const auto again = [&](const TensorPair& c) { return TensorPair(c.first - 1, draw(1)); };
    const Tensor looped = While([](const TensorPair& c) { return c.first > 0; }, again, TensorPair(n, draw(1))).second;
    return Concat({chosen, looped, draw(1)});
  };
  std::set<double> distinct;
  for (int call = 0; call < 2; ++call) {
    for (const double value : Values(Call(Vmap(drawing), Constant<int64_t>({2, 0, 3, 1, 1, 2}))))
      distinct.insert(value);
  }
  EXPECT_EQ(distinct.size(), 2U * 6 * 4);
}

TEST_P(BatchedRegionTest, DeepNestingBatchesEachFunctionOnce) {
  const std::function<Tensor(int, const Tensor&)> deeper = [&](int depth, const Tensor& x) {
    return depth == 0 ? x
                      : Cond(
                            x > 0, [&] { return deeper(depth - 1, x - 1); }, [&] { return x * depth; });
  };
  EXPECT_TRUE(
      Holds(Call(Vmap([&](const Tensor& x) { return deeper(30, x); }), F64({-1, 2.5, 100})), 3, {-30, -13.5, 70}));
}

}  // namespace
}  // namespace spool
