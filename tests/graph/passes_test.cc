#include <algorithm>
#include <random>

#include "tests/expect.h"

namespace spool {
namespace {

using Tensors = std::vector<Tensor>;

constexpr bool PassOptions::*kSwitches[] = {
    &PassOptions::fold_constants, &PassOptions::merge_equal_nodes, &PassOptions::prune,
    &PassOptions::fuse_epilogues, &PassOptions::fuse_elementwise,  &PassOptions::plan_memory};

PassOptions WithSwitches(int on) {
  PassOptions options;
  for (size_t i = 0; i < std::size(kSwitches); ++i) options.*kSwitches[i] = (on >> i & 1) != 0;
  return options;
}

PassOptions Only(bool PassOptions::*pass) {
  PassOptions options = WithSwitches(0);
  options.*pass = true;
  return options;
}

// The ops that are left when `f` is compiled with `passes`, after checking that it still gives what `f` does.
template <class F, class... Args>
std::string OpsLeft(const PassOptions& passes, const F& f, const Args&... args) {
  const auto compiled = Compile(f, {passes});
  EXPECT_TRUE(Matches(compiled(args...), f(args...), 1e-13));
  const Graph graph = compiled.LastGraph().value();
  std::string names;
  for (const GraphNode& node : graph.nodes) names += (names.empty() ? "" : " ") + std::string(node.op->name);
  return names;
}

TEST(PassesTest, EachRemovesItsOwnKindOfNode) {
  const auto f = [](const Tensor& x) { return Cos(x), Exp(x) * Exp(x) + Sqrt(F64({4, 9})); };
  const Tensor x = Sample(2);
  const auto count = [&](const PassOptions& passes, const std::string& op) {
    const std::string names = OpsLeft(passes, f, x);
    int found = 0;
    for (size_t at = names.find(op); at != std::string::npos; at = names.find(op, at + 1)) ++found;
    return found;
  };
  EXPECT_EQ(count(WithSwitches(0), "Sqrt") + count(WithSwitches(0), "Exp") + count(WithSwitches(0), "Cos"), 4);
  EXPECT_EQ(count(Only(&PassOptions::fold_constants), "Sqrt"), 0);
  EXPECT_EQ(count(Only(&PassOptions::merge_equal_nodes), "Exp"), 1);
  EXPECT_EQ(count(Only(&PassOptions::prune), "Cos"), 0);
  EXPECT_EQ(OpsLeft({}, f, x), "FusedLoop");
}

TEST(PassesTest, TheMaskOfAReluMovesPastThePoolAfterIt) {
  const Tensor x = Sample({2, 3, 7, 6}, 0, -1, 0.3);
  for (const int64_t stride : {1, 2}) {
    const auto pooled = [&](const Tensor& y) { return Sum(Sin(MaxPool(y, {.kernel_size = 2, .stride = stride}) + 1)); };
    const auto gradient = Grad([&](const Tensor& y) { return pooled(Relu(y)); });
    EXPECT_TRUE(OpsLeft({}, gradient, x).ends_with("MaxPoolGrad"));
    // The mask is of other values, or applies to more than the pool's cotangent.
    OpsLeft({}, Grad([&](const Tensor& y) { return pooled(Where(Floor(y * 2) != 0, y, 0)); }), x);
    OpsLeft({}, Grad([&](const Tensor& y) {
              const Tensor z = Relu(y);
              return pooled(z) + Sum(z);
            }),
            x);
  }
}

TEST(PassesTest, AChainFusesWithItsBroadcastsAndTheReductionAfterIt) {
  const Tensor x = Sample({70, 3, 400});
  for (const Axes& axes : {Axes{0, 1, 2}, Axes{2}, Axes{0}, Axes{0, 2}}) {
    const auto f = [&](const Tensor& a, const Tensor& column) {
      return Mean(Where(a > column, Exp(a), column * a), axes);
    };
    EXPECT_EQ(OpsLeft({}, f, x, Sample({3, 1})), "FusedLoop") << axes;
  }
  const auto kept = [](const Tensor& a) { return Exp(a + 1) / Sum(Exp(a + 1), 2, {.keep_dims = true}); };
  EXPECT_EQ(OpsLeft({}, kept, x), "FusedLoop Sum Div");
}

TEST(PassesTest, AFusedGradientHasTheBitsOfTheEagerOneAtAnySize) {
  const auto f = Grad([](Tensor x) {
    for (int i = 0; i < 3; ++i) x = Sigmoid(x * x) * Tanh(x + 1) - Where(x > 0, Sin(x), x);
    return Sum(x);
  });
  for (const int64_t size : {1, 8, 16, 100, 1000, 200'001, 2'100'003}) {
    const Tensor x = Sample(size, 0, -3, 3, DType::kF32);
    EXPECT_TRUE(Matches(Compile(f)(x), f(x))) << size;
  }
}

TEST(PassesTest, AnActivationTakesInItsArgumentOnlyIfNothingElseUsesIt) {
  const auto f = Grad([](const Tensor& x, const Tensor& y) {
    const Tensor shared = x - y;
    const Tensor product = x * 3;
    return Sum(Exp(-(x * y + x)) + Tanh(-(x + y)) * Sigmoid(x * x + y) + Exp(-shared) * shared +
               Sin(product) * Exp(product));
  });
  const auto streamed = [](const Tensor& x, const Tensor& y) { return Tanh(x * y) - x; };
  for (const int64_t size : {3, 1001, 1'100'003}) {
    const Tensor x = Sample(size, 1);
    const Tensor y = Sample(size, 2);
    EXPECT_TRUE(Matches(Compile(f)(x, y), f(x, y))) << size;
    EXPECT_TRUE(Matches(Compile(streamed)(x, y), streamed(x, y))) << size;
  }
}

TEST(PassesTest, BiasAndActivationFoldIntoProducts) {
  const auto dense = [](const Tensor& x, const Tensor& w, const Tensor& b) { return Tanh(b + MatMul(x, w)); };
  EXPECT_EQ(OpsLeft({}, dense, Sample({13, 300}), Sample({300, 270}), Sample(270)), "Permute FusedLinear");
  const auto conv = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    return Relu(Conv(x, w, b, {.padding = 1, .groups = 2}));
  };
  EXPECT_EQ(OpsLeft({}, conv, Sample({2, 4, 5, 6}), Sample({14, 2, 3, 3}), Sample(14)), "Reshape FusedConv");
  const auto shared = [](const Tensor& x) { return Relu(MatMul(x, x)) + MatMul(x, x); };
  EXPECT_EQ(OpsLeft({}, shared, Sample({3, 3})), "MatMul FusedLoop");
}

TEST(PassesTest, NoneSimplifiesANanAway) {
  const auto f = [](const Tensor& x) {
    return Stack({x * 0, x - x, x / x, Relu(x + 0), Maximum(x, 1) * 1, 1 / (x * 0.0) + 1 / (x * -0.0)});
  };
  const Tensor x = F64({kNan, kInf, 0, 1});
  EXPECT_TRUE(Matches(Compile(f)(x), f(x)));
}

TEST(PassesTest, AConstantThatFailsToFoldFailsWhenItRuns) {
  EXPECT_TRUE(FailsWith(Compile([] { return Take(F64({1}), Scalar(3)); })(), "Take: index 3"));
}

TEST(PassesTest, ThePlanSharesMemoryBetweenValues) {
  const auto peak = [](bool plan_memory) {
    CpuContext cpu({.threads = 1});
    const ContextScope scope(cpu);
    const auto chain = [](Tensor x) {
      for (int i = 0; i < 20; ++i) x = Softmax(x);
      return Sum(x);
    };
    EXPECT_TRUE(Holds(Compile(chain, {{.plan_memory = plan_memory}})(Ones({64, 256})), {}, {64}));
    return cpu.memory().peak_bytes >> 16;
  };
  EXPECT_EQ(peak(true), 2);
  EXPECT_EQ(peak(false), 22);
}

TEST(PassesTest, AUsersPassRunsAndIsChecked) {
  const Pass sine_to_cosine = [](Graph& graph) {
    for (GraphNode& node : graph.nodes) node.op = node.op == &ops::kSin ? &ops::kCos : node.op;
    return absl::OkStatus();
  };
  const Pass breaking = [](Graph& graph) { return graph.nodes.clear(), absl::OkStatus(); };
  EXPECT_TRUE(Holds(Compile(Sin, {{.custom = {sine_to_cosine}}})(Scalar(0.0)), {}, {1}));
  EXPECT_TRUE(FailsWith(Compile(Sin, {{.custom = {sine_to_cosine, breaking}}})(Scalar(0.0)),
                        "Compile: custom pass 1: value 1 is used before"));

  Graph graph = TraceGraph(Sin, Ones(1)).value();
  EXPECT_FALSE(Optimize(graph, {.custom = {breaking}}).ok());
  EXPECT_EQ(graph.nodes.size(), 1U);
}

// Applies random ops to earlier values. Every value broadcasts to [5, 5].
Tensors RandomProgram(int seed, Tensors values, const Variable& variable, Generator& rng) {
  std::mt19937 engine(seed);
  const auto any = [&] {
    return values[values.size() - 1 - engine() % std::min<size_t>(values.size(), 2 + engine() % 8)];
  };
  const auto matrix = [&] { return BroadcastTo(any(), {5, 5}); };
  const auto axis = [&] { return static_cast<int64_t>(engine() % 2); };
  for (int i = 0; i < 30; ++i) {
    const Tensor a = any();
    const Tensor b = any();
    const Tensor m = matrix();
    const auto op = [&]() -> Tensor {
      switch (engine() % 18) {
        case 0: return a + b;
        case 1: return Tanh(a * b);
        case 2: return a - b * 0.5;
        case 3: return Sin(a) * Sin(a);
        case 4: return Where(a > 0.123 && b < 0.789, a, b);
        case 5: return Log(a + 0.987);
        case 6: return Relu(a - 0.0123);
        case 7: return Mean(Sigmoid(m) * a, axis(), {.keep_dims = true});
        case 8: return Sum(Cos(m), axis());
        case 9: return Transpose(m);
        case 10: return Tanh(MatMul(m, matrix()) + Select(m, 1, 2));
        case 11: return Sigmoid(Linear(m, matrix()));
        case 12: return Reshape(Flatten(Transpose(m)), {5, 5});
        case 13: return Concat({Slice(m, 0, 3, 5), Slice(m, 0, 0, 5, 2)});
        case 14: return Softmax(m, axis());
        case 15: return a * Exp(Linspace(-1, 0, 5, DType::kF64));
        case 16: return Dropout(m, 0.3, rng);
        default: return variable.Assign(Tanh(m + variable)).ok() ? variable.Read() : Tensor();
      }
    };
    values.push_back(op());
  }
  return {any(), any(), values.back()};
}

TEST(PassesTest, RandomProgramsGiveTheEagerResultsWithEachPassOnAndOff) {
  for (int seed = 0; seed < 60; ++seed) {
    const auto run = [&](const PassOptions* passes) {
      Generator rng(seed);
      const Variable variable(Sample({5, 5}));
      const auto f = [&](const Tensors& x) {
        const auto [values, pullback] =
            Vjp([&](const Tensors& at) { return RandomProgram(seed, at, variable, rng); }, x);
        Tensors results = pullback(values);
        results.insert(results.end(), values.begin(), values.end());
        return results;
      };
      const auto compiled = Compile(f, {passes != nullptr ? *passes : PassOptions()});
      Tensors results;
      for (int call = 0; call < 2; ++call) {
        const Tensors x = {Sample({}, call), Sample(5, call), Sample({5, 1}, call), Sample({5, 5}, call + 1)};
        for (const Tensor& result : passes != nullptr ? compiled(x) : f(x)) results.push_back(result);
      }
      results.push_back(variable);
      return results;
    };
    const Tensors want = run(nullptr);
    std::vector<int> settings = {0, 63};
    for (int bit = 0; bit < 6; ++bit) settings.insert(settings.end(), {1 << bit, 63 ^ (1 << bit)});
    for (const int on : settings) {
      const PassOptions passes = WithSwitches(on);
      ASSERT_TRUE(AllMatch(run(&passes), want, 1e-11)) << "seed " << seed << ", passes " << on;
    }
  }
}

}  // namespace
}  // namespace spool
