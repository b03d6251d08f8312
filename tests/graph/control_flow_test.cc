#include <cmath>

#include "tests/expect.h"

namespace spool {
namespace {

using Tensors = std::vector<Tensor>;

// Runs each test on plain control flow, and on traced.
class ControlFlowTest : public testing::TestWithParam<bool> {
 protected:
  // Under a transform, Checkpoint still traces, where Compile would not.
  template <class F>
  auto MaybeTraced(F f) {
    return
        [f, traced = GetParam()](const auto&... args) { return traced ? Compile(Checkpoint(f))(args...) : f(args...); };
  }
};

INSTANTIATE_TEST_SUITE_P(, ControlFlowTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Traced" : "Eager"; });

Tensor Piecewise(const Tensor& x, const Tensor& w) {
  return Cond(
      Sum(x) > 0, [&](const Tensor& a) { return Log(Sum(a)) * w; }, [&](const Tensor& a) { return Sum(a * a * a); }, x);
}

TEST_P(ControlFlowTest, CondTakesOneBranchAndItsDerivatives) {
  const auto f = MaybeTraced(Piecewise);
  EXPECT_TRUE(Holds(f(F64({1, 2}), Scalar(2.0)), {}, {2 * std::log(3)}, 1e-15));
  EXPECT_TRUE(Holds(f(F64({1, -2}), Scalar(2.0)), {}, {-7}));
  for (const double second : {2, -2}) {
    EXPECT_TRUE(Succeeds(CheckGradients(f, {F64({1, second}), Scalar(2.0)}, {.order = 2})));
  }
}

TEST_P(ControlFlowTest, CondMapsOverPredicatesAndOverOperands) {
  const auto f = MaybeTraced(Piecewise);
  const auto by_rows = Vmap(f, {.in_axes = {0, kUnbatched}});
  EXPECT_TRUE(Holds(by_rows(F64({1, 0, 1, -2}, {2, 2}), Scalar(2.0)), 2, {0, -7}));
  EXPECT_TRUE(Succeeds(CheckGradients(by_rows, {F64({1, 2, 1, -2}, {2, 2}), Scalar(2.0)}, {.order = 2})));
  EXPECT_TRUE(Holds(Vmap(f, {.in_axes = {kUnbatched, 0}})(F64({1, -2}), F64({3, 4})), 2, {-7, -7}));
}

TEST_P(ControlFlowTest, OnlyTheBranchThatIsTakenHasEffects) {
  const Variable taken(Scalar(0));
  const Variable other(Scalar(0));
  const auto counting = [](const Variable& count) {
    return [&] { return count.Assign(count + 1).ok() ? count.Read() : Tensor(); };
  };
  const auto f = MaybeTraced([&](const Tensor& p) { return Cond(p, counting(taken), counting(other)); });
  for (const bool p : {true, false, true}) EXPECT_TRUE(f(Scalar(p)).ok());
  EXPECT_TRUE(AllMatch({taken, other}, {Scalar(2), Scalar(1)}));

  const auto guarded = MaybeTraced([](const Tensor& i) {
    return Cond(
        i < 2,
        [&] {
          return Take(F64({5, 6}), i);
        },
        [] { return Scalar(0.0); });
  });
  EXPECT_TRUE(Holds(guarded(Scalar(9)), {}, {0}));
}

TEST_P(ControlFlowTest, ScanCarriesAndStacksInEitherDirection) {
  const auto running = [](const Tensor& total, const Tensor& x) { return std::pair(total + x, Tensors{total, x > 1}); };
  for (const bool reverse : {false, true}) {
    const auto f = MaybeTraced([&](const Tensor& x) { return Scan(running, Scalar(0.0), x, {reverse}); });
    const auto [total, outputs] = f(F64({1, 2, 4}));
    EXPECT_TRUE(AllMatch({total, outputs[0], outputs[1]}, {Scalar(7.0), reverse ? F64({6, 4, 0}) : F64({0, 1, 3}),
                                                           Constant<bool>({false, true, true})}));
    EXPECT_TRUE(Matches(f(Zeros(0, DType::kF64)).second[1], Zeros(0, DType::kBool)));
  }
}

// A recurrent net, with an integer in its carry and a weight that it captures.
Tensor Recurrence(const Tensor& start, const Tensor& sequence, const Tensor& weight) {
  const auto step = [&](const std::pair<Tensor, Tensor>& carry, const Tensor& x) {
    const Tensor next = Tanh(MatMul(weight, carry.first) + x);
    return std::pair(std::pair(next, carry.second + 1), Sum(next) * carry.second);
  };
  const auto [last, outputs] = Scan(step, std::pair(start, Scalar(1)), sequence);
  return Concat({last.first, outputs});
}

TEST_P(ControlFlowTest, ScanHasDerivativesOfEveryKind) {
  EXPECT_TRUE(
      Succeeds(CheckGradients(MaybeTraced(Recurrence), {Sample(2), Sample({3, 2}), Sample({2, 2})}, {.order = 2})));
}

TEST_P(ControlFlowTest, ScanMapsOverAnyOfItsInputs) {
  const Tensors batches = {Sample({4, 2}), Sample({4, 3, 2}), Sample({4, 2, 2})};
  for (int mapped = 0; mapped < 3; ++mapped) {
    const auto pick = [&](int input, int64_t example) {
      return Select(batches[input], 0, input == mapped ? example : 0);
    };
    const auto given = [&](int input) { return input == mapped ? batches[input] : pick(input, 0); };
    const Tensor got = Vmap(MaybeTraced(Recurrence), {.in_axes = Axes::Filled(3, kUnbatched).With(mapped, 0)})(
        given(0), given(1), given(2));
    EXPECT_TRUE(Matches(Select(got, 0, 2), Recurrence(pick(0, 2), pick(1, 2), pick(2, 2)), 1e-14)) << mapped;
  }
}

TEST_P(ControlFlowTest, ALoopsBodyUsesVariablesAndDrawsAsAPlainLoopWould) {
  const Variable weight(Scalar(2.0));
  const Variable steps(Scalar(0));
  Generator rng(0);
  Generator twin(0);
  const auto body = [&](const Tensor& carry, const Tensor&) {
    EXPECT_TRUE(Succeeds(steps.Assign(steps + 1)));
    return std::pair(carry * weight, RandomNormal({}, rng));
  };
  const auto f = MaybeTraced([&] { return Scan(body, Scalar(1.0), Arange(3)); });
  const auto [gradient, draws] = Grad(
      [&] {
        const auto both = f();
        return WithAux{both.first, both.second};
      },
      {weight})();
  EXPECT_TRUE(AllMatch({gradient[0], steps}, {Scalar(12.0), Scalar(3)}));
  EXPECT_TRUE(Matches(draws, Stack({RandomNormal({}, twin), RandomNormal({}, twin), RandomNormal({}, twin)})));

  const Tensor mapped = Vmap(f, {.size = 2})().second;
  EXPECT_TRUE(Holds(All(Select(mapped, 0, 0) != Select(mapped, 0, 1)), {}, {1}));
  EXPECT_TRUE(Holds(steps, {}, {6}));
}

// Newton's method for a square root, and the number of its steps.
Tensors Root(const Tensor& square) {
  return While([&](const Tensors& c) { return Abs(c[0] * c[0] - square) > 1e-12; },
               [&](const Tensors& c) {
                 return Tensors{(c[0] + square / c[0]) / 2, c[1] + 1};
               },
               Tensors{Scalar(1.0), Scalar(0)});
}

TEST_P(ControlFlowTest, WhileLoopsAndHasForwardDerivatives) {
  const auto f = MaybeTraced(Root);
  EXPECT_TRUE(AllMatch(f(Scalar(1.0)), {Scalar(1.0), Scalar(0)}));
  const auto slope = [&](const Tensor& x) { return Jvp(f, x, Scalar(1.0)).tangent[0]; };
  EXPECT_TRUE(AllMatch({f(Scalar(4.0))[0], slope(Scalar(4.0)), Jvp(slope, Scalar(4.0), Scalar(1.0)).tangent},
                       {Scalar(2.0), Scalar(0.25), Scalar(-1.0 / 32)}, 1e-10));
}

TEST_P(ControlFlowTest, EachExampleOfAWhileStopsInItsOwnTime) {
  const Tensors roots = Vmap(MaybeTraced(Root))(F64({1, 4, 1e6}));
  EXPECT_TRUE(
      AllMatch(roots, {F64({1, 2, 1000}), Stack({Scalar(0), Root(Scalar(4.0))[1], Root(Scalar(1e6))[1]})}, 1e-14));
}

TEST_P(ControlFlowTest, RefusesPredicatesAndCarriesThatDoNotFit) {
  const auto same = [](const Tensor& x) { return x; };
  const auto fails = [&](const auto& f, const char* text) { return FailsWith(MaybeTraced(f)(Ones(2)), text); };
  EXPECT_TRUE(fails([&](const Tensor& x) { return Cond(x > 0, same, same, x); },
                    "Cond: the condition must be one bool, but it is bool[2]"));
  EXPECT_TRUE(fails([&](const Tensor& x) { return While(same, same, x); }, "While: the condition must be one bool"));
  EXPECT_TRUE(fails(
      [](const Tensor& x) {
        return While([](const Tensor& c) { return Sum(c) < 9; }, [](const Tensor& c) { return Concat({c, c}); }, x);
      },
      "While: carried tensor 0 starts as f32[2], but becomes f32[4]"));
  const auto add = [](const Tensor& carry, const Tensors& x) { return std::pair(carry + x[0], carry); };
  EXPECT_TRUE(fails(
      [&](const Tensor& x) {
        return Scan(add, Ones({}), Tensors{x, Ones(3)}).first;
      },
      "Scan: the sequence f32[3] does not have 2 entries"));
  EXPECT_TRUE(fails(
      [&](const Tensor& x) {
        return Scan(add, Ones({}), Tensors{Stack({x, x})}).first;
      },
      "Scan: carried tensor 0 starts as f32[]"));
  EXPECT_TRUE(fails(
      [&](const Tensor& x) {
        return Scan(add, Ones(3), Tensors{Stack({x, x})}).first;
      },
      "Add: cannot broadcast"));
  const auto count = [](const std::pair<Tensor, int>& carry, const Tensor&) {
    return std::pair(std::pair(carry.first, carry.second + 1), 0);
  };
  EXPECT_TRUE(fails([&](const Tensor& x) { return Scan(count, std::pair(x, 0), x).first.first; },
                    "Make a tensor of what changes"));
}

TEST(TracedControlFlowTest, TheGraphDoesNotGrowWithTheLengthOfAScan) {
  const auto nodes = [](int64_t length) {
    const auto loss = [](const Tensor& w, const Tensor& x) { return Sum(Recurrence(Sample(2), x, w)); };
    return TraceGraph(Grad(loss), Sample({2, 2}), Sample({length, 2}))->nodes.size();
  };
  EXPECT_EQ(nodes(1000), nodes(3));
}

TEST(TracedControlFlowTest, DerivativesOfControlFlowCompile) {
  const auto f = Grad([](const Tensor& w) { return Piecewise(Recurrence(Sample(2), Sample({5, 2}), w), Sum(w)); });
  EXPECT_TRUE(Matches(Compile(f)(Sample({2, 2})), f(Sample({2, 2})), 1e-13));
  const auto slope = [](const Tensor& x) { return Jvp(Root, x, Scalar(1.0)).tangent[0]; };
  EXPECT_TRUE(Holds(Compile(Vmap(slope))(F64({4, 25})), 2, {0.25, 0.1}, 1e-10));
}

TEST(TracedControlFlowTest, RefusesWhatOnlyPlainControlFlowCanDo) {
  const auto uneven = [](const Tensor& p) {
    return Cond(
        p, [] { return Ones(2); }, [] { return Ones(3); });
  };
  EXPECT_TRUE(FailsWith(Compile(uneven)(Scalar(true)), "Cond: one branch gives f32[2] where the other gives f32[3]"));
  Generator rng(0);
  const auto gamble = [&](const Tensor& x) {
    return While([&](const Tensor&) { return RandomUniform({}, rng) < 0.5; }, Neg, x);
  };
  EXPECT_TRUE(FailsWith(Compile(gamble)(Ones(1)), "the condition must not change variables or draw"));
}

}  // namespace
}  // namespace spool
