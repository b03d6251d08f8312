#include <map>
#include <thread>

#include "tests/expect.h"

namespace spool {
namespace {

using Tensors = std::vector<Tensor>;

TEST(CompileTest, TracesOnceForEachKindOfCall) {
  int traces = 0;
  const auto f = Compile([&](const Tensors& x, double scale) { return ++traces, x.back() * scale; });
  EXPECT_TRUE(Holds(f(Tensors{F64({1, 2})}, 2.0), 2, {2, 4}));
  EXPECT_TRUE(Holds(f(Tensors{Scattered(F64({3, 4}))}, 2.0), 2, {6, 8}));
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(Holds(f(Tensors{F64({1, 2})}, 3.0), 2, {3, 6}));
  EXPECT_TRUE(Holds(f(Tensors{F64({1})}, 2.0), 1, {2}));
  EXPECT_TRUE(Matches(f(Tensors{Ones(2)}, 2.0), Full(2, 2)));
  EXPECT_TRUE(Holds(f(Tensors{Tensor(), F64({1, 2})}, 2.0), 2, {2, 4}));
  EXPECT_EQ(traces, 5);
}

TEST(CompileTest, TheKeysOfAMapArePartOfItsStructure) {
  using Named = std::map<std::string, Tensor>;
  const auto f = Compile([](const Named& x) {
    return std::pair(Named{{x.begin()->first + "!", -x.begin()->second}}, Tensor());
  });
  EXPECT_TRUE(Holds(f(Named{{"a", Scalar(1.0)}}).first.at("a!"), {}, {-1}));
  const auto [named, none] = f(Named{{"b", Scalar(2.0)}});
  EXPECT_TRUE(Holds(named.at("b!"), {}, {-2}));
  EXPECT_FALSE(none.defined());
}

TEST(CompileTest, TheCacheIsBoundedAndCanBeCleared) {
  int traces = 0;
  const auto f = Compile([&](const Tensor& x) { return ++traces, x + 1; }, {.cache_size = 2});
  for (const int64_t size : {1, 2, 1, 3, 1}) EXPECT_TRUE(Matches(f(Ones(size)), Full(size, 2)));
  EXPECT_EQ(traces, 3);
  EXPECT_EQ(f.cached_traces(), 2);
  EXPECT_TRUE(f(Ones(2)).ok());
  f.ClearCache();
  EXPECT_EQ(f.cached_traces(), 0);
  EXPECT_TRUE(f(Ones(2)).ok());
  EXPECT_EQ(traces, 5);
}

TEST(CompileTest, ResultsOfEarlierCallsStayValid) {
  const Variable w(Sample(100));
  nn::Adam adam({w});
  const auto f = Compile([&](const Tensor& x) {
    const Tensor before = w;
    adam.Step({x}).IgnoreError();
    return Tensors{before, Slice(Exp(x) + 1, 0, 5, 50, 3), x, Ones(2)};
  });
  const Tensors first = f(Sample(100, 1));
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(f(Sample(100, 2))[0].ok());
  EXPECT_TRUE(AllMatch(first, {Sample(100), Slice(Exp(Sample(100, 1)) + 1, 0, 5, 50, 3), Sample(100, 1), Ones(2)}));
}

// Losses and final weights, with dropout, a schedule, a change of mode, and `steps_per_call` steps in each call.
template <class Optimizer>
Tensors Train(bool compiled, int steps_per_call, const auto& options) {
  Generator rng(0);
  const nn::Sequential net({nn::Linear(3, 8, rng, {.dtype = DType::kF64}), Relu, nn::Dropout(0.5, rng),
                            nn::Linear(8, 1, rng, {.dtype = DType::kF64})});
  Optimizer optimizer(nn::Parameters(net), options);
  const Variable calls(Scalar(0.0));
  const auto step = [&](const Tensor& x) {
    Tensor loss;
    for (int i = 0; i < steps_per_call; ++i) {
      EXPECT_TRUE(Succeeds(calls.Assign(calls + 1)));
      loss = optimizer.Minimize([&] { return Mean(Square(net(x) - calls)); });
    }
    return loss;
  };
  const auto fast_step = Compile(step);
  Tensors results;
  for (int call = 0; call < 8; ++call) {
    nn::SetTraining(net, call % 3 != 2);
    EXPECT_TRUE(Succeeds(optimizer.SetLearningRate(0.02 / (call + 1))));
    const Tensor x = RandomNormal({5, 3}, rng, {.dtype = DType::kF64});
    results.push_back(compiled ? fast_step(x) : step(x));
  }
  EXPECT_EQ(fast_step.cached_traces(), compiled ? 2 : 0);
  for (const Tensor& weight : nn::ParameterValues(net)) results.push_back(weight);
  results.insert(results.end(), {calls, rng.state()});
  return results;
}

TEST(CompileTest, VariablesSchedulesModesAndDrawsBehaveAsTheyDoEagerly) {
  for (const int steps : {1, 3}) {
    EXPECT_TRUE(AllMatch(Train<nn::Adam>(true, steps, nn::AdamOptions()),
                         Train<nn::Adam>(false, steps, nn::AdamOptions()), 1e-12));
    const nn::SgdOptions momentum{.momentum = 0.9};
    EXPECT_TRUE(AllMatch(Train<nn::Sgd>(true, steps, momentum), Train<nn::Sgd>(false, steps, momentum), 1e-12));
  }
}

TEST(CompileTest, AReadAfterAStepSeesTheNewWeights) {
  const Variable w(F64({1, 2}));
  nn::Adam adam({w}, {.learning_rate = 0.5, .eps = 0});
  const auto f = Compile([&] { return adam.Step({F64({1, -1})}).ok() ? w.Read() : Tensor(); });
  EXPECT_TRUE(Holds(f(), 2, {0.5, 2.5}, 1e-14));
  EXPECT_TRUE(Holds(f(), 2, {0, 3}, 1e-14));
}

TEST(CompileTest, SettingAFlagInsideIsRepeatedOnEveryCall) {
  const Flag flag(false);
  const auto toggle = Compile([&] {
    flag.Set(!flag.Get());
    return Scalar(flag.Get());
  });
  for (const bool want : {true, false, true, false}) {
    EXPECT_EQ(toggle().Item<bool>().value(), want);
    EXPECT_EQ(flag.Get(), want);
  }
}

TEST(CompileTest, AFailedStepLeavesEveryVariableAsItWas) {
  Generator rng(0);
  const Variable w(F64({1, 2}));
  const Variable calls(Scalar(0));
  nn::Adam adam({w}, {.learning_rate = 0.5, .eps = 0});
  const auto step = Compile([&](const Tensor& index) {
    calls.Assign(calls + 1).IgnoreError();
    const Tensor loss = adam.Minimize([&] { return Sum(w * RandomUniform(2, rng, {.low = 1, .high = 2})); });
    return loss + Sum(Take(w, index));
  });
  const Tensor stream = rng.state();
  EXPECT_TRUE(FailsWith(step(Scalar(7)), "Take: index 7 is out of range for axis 0 of f64[2]"));
  EXPECT_TRUE(FailsWith(step(Scalar(0.5)), "Take: the indices must be integers"));
  EXPECT_TRUE(AllMatch({w, calls, rng.state()}, {F64({1, 2}), Scalar(0), stream}));
  EXPECT_TRUE(step(Scalar(1)).ok());
  EXPECT_TRUE(AllMatch({w, calls}, {F64({0.5, 1.5}), Scalar(1)}, 1e-14));
}

TEST(CompileTest, AFunctionWithoutATensorResultGivesAStatus) {
  const Variable v(F64({1, 2}));
  const auto assign = Compile([&](const Tensor& index) { return v.Assign(Take(v, index)); });
  EXPECT_TRUE(Succeeds(assign(Constant<int64_t>({1, 0}))));
  EXPECT_TRUE(FailsWith(assign(Constant<int64_t>({2, 0})), "index 2"));
  EXPECT_TRUE(FailsWith(assign(Constant<int64_t>({0})), "cannot store f64[1]"));
  EXPECT_TRUE(Succeeds(Compile([&] { v.Assign(v * 10).IgnoreError(); })()));
  EXPECT_TRUE(Holds(v, 2, {20, 10}));
}

TEST(CompileTest, RunningOutOfMemoryIsAnError) {
  const auto huge = Compile([](const Tensor& x) {
    return Sum(MatMul(BroadcastTo(x, {1 << 25, 1}), BroadcastTo(x, {1, 1 << 25})));
  });
  EXPECT_TRUE(FailsWith(huge(Ones(1)), "Compile: out of memory"));
}

TEST(CompileTest, RefusesWhatATraceCannotFollow) {
  const auto reading = Compile([](const Tensor& x) { return ErrorTensor(x.Item<float>().status()); });
  EXPECT_TRUE(FailsWith(reading(Ones(1)), "has no value yet. Branch or loop on it with Cond, Scan or While"));

  Tensor escaped;
  EXPECT_TRUE(Compile([&](const Tensor& x) { return escaped = x * 2; })(Ones(1)).ok());
  EXPECT_TRUE(FailsWith(escaped + 1, "part of a trace that has finished"));

  Variable late;
  EXPECT_TRUE(FailsWith(Compile([&](const Tensor& x) { return (late = Variable(x)).Read(); })(Ones(1)),
                        "Create models, optimizers and generators before"));
  EXPECT_TRUE(FailsWith(late.Read(), "has no value outside it"));

  Tape tape;
  const Tensor tracked = tape.Watch(Ones(1));
  EXPECT_TRUE(FailsWith(Compile([&] { return tracked * 2; })(), "a tape is tracking this tensor"));
  EXPECT_TRUE(FailsWith(Compile(Neg)(Zeros(-1)), "Zeros: "));
}

TEST(CompileTest, ACapturedTensorThatATransformTracksGetsItsGradient) {
  Tensor weight = Scalar(1.0);
  const auto f = Compile([&](const Tensor& x) { return weight * weight * x; });
  EXPECT_TRUE(Holds(f(Scalar(5.0)), {}, {5}));
  EXPECT_TRUE(Holds(Grad([&](const Tensor& w) { return weight = w, f(Scalar(5.0)); })(Scalar(3.0)), {}, {30}));
}

TEST(CompileTest, TheSwitchRunsItEagerly) {
  const auto f = Compile([](const Tensor& x) { return x * x.Item<double>().value_or(0); });
  SetCompileEnabled(false);
  EXPECT_TRUE(Holds(f(Scalar(3.0)), {}, {9}));
  SetCompileEnabled(true);
  EXPECT_EQ(f.cached_traces(), 0);
}

TEST(CompileTest, SeveralThreadsCallOneFunction) {
  const Variable calls(Scalar(0));
  const auto pure = Compile([](const Tensor& x) { return Sum(MatMul(x, Transpose(x + 0))); });
  const auto counting = Compile([&] { return calls.Assign(calls + 1); });
  {
    std::vector<std::jthread> threads;
    for (int id = 1; id <= 4; ++id) {
      threads.emplace_back([&, id] {
        for (int i = 0; i < 200; ++i) {
          EXPECT_TRUE(Holds(pure(Full({20, 30}, id)), {}, {12000.0 * id * id}));
          EXPECT_TRUE(Succeeds(counting()));
        }
      });
    }
  }
  EXPECT_TRUE(Holds(calls, {}, {800}));
  EXPECT_EQ(pure.cached_traces(), 1);
}

TEST(CompileTest, HalvesRoundAfterEachOpAsTheyDoEagerly) {
  const auto f = [](const Tensor& x) { return Sum(Tanh(MatMul(x, Transpose(x))) * 1e-6 * 1e5, 0); };
  const Tensor x = Sample({3, 5}, 0, -1, 1, DType::kF16);
  EXPECT_TRUE(Matches(Compile(f)(x), f(x)));
}

}  // namespace
}  // namespace spool
