// What a step does with half weights, bad gradients, unreached parameters and weighted losses, on every device.
#include <functional>
#include <memory>

#include "tests/expect.h"

namespace spool {
namespace {

class SafeStepTest : public testing::TestWithParam<bool> {
 protected:
  using Loss = std::function<Tensor(const Tensor&)>;

  // `loss` may give a Weighted one.
  template <class F>
  static Loss StepOf(nn::Optimizer& optimizer, F loss) {
    const auto step = [&optimizer, loss](const Tensor& x) {
      return nn::Weighted(optimizer.Minimize([&] { return loss(x); })).loss;
    };
    if (GetParam()) return Compile(step);
    return step;
  }

  // Its argument is the gradient of each element of `w`.
  static Loss Pulling(nn::Optimizer& optimizer, const Variable& w) {
    return StepOf(optimizer, [w](const Tensor& slope) { return Sum(Cast(w, DType::kF32) * slope); });
  }

  static void Repeat(int times, const Loss& step, float argument) {
    for (int i = 0; i < times; ++i) ASSERT_TRUE(Succeeds(step(Scalar(argument)).status()));
  }

  static std::vector<Tensor> StateOf(const nn::RunState& state) {
    std::vector<Tensor> values;
    for (const nn::RunPart& part : state) {
      for (const auto& [name, variable] : part.variables()) values.push_back(variable);
    }
    return values;
  }

  static std::vector<std::shared_ptr<nn::Optimizer>> EachRule(const std::vector<Variable>& parameters,
                                                              const nn::StepOptions& options = {}) {
    return {std::make_shared<nn::Sgd>(parameters, nn::SgdOptions{.momentum = 0.5, .weight_decay = 0.1}, options),
            std::make_shared<nn::AdamW>(parameters, nn::AdamWOptions{}, options),
            std::make_shared<nn::RmsProp>(parameters, nn::RmsPropOptions{.learning_rate = 1e-4}, options)};
  }
};
INSTANTIATE_TEST_SUITE_P(, SafeStepTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Compiled" : "Eager"; });

TEST_P(SafeStepTest, HalfWeightsFollowTheirF32TwinsThroughStepsBelowTheirRounding) {
  for (const DType dtype : {DType::kBF16, DType::kF16}) {
    for (size_t rule = 0; rule < 3; ++rule) {
      const Variable half(Full(600, 2, dtype));
      const Variable twin(Full(600, 2));
      const Variable beside(Ones(2));
      const auto optimizer = EachRule({beside, half, twin})[rule];
      Repeat(24,
             StepOf(*optimizer,
                    [&](const Tensor& slope) { return (Sum(Cast(half, DType::kF32) + twin) + Sum(beside)) * slope; }),
             0.25);
      EXPECT_TRUE(Matches(half, Cast(twin, dtype))) << rule;
      EXPECT_LT(Values(half)[599], 2) << rule;
    }
  }
}

TEST_P(SafeStepTest, AssigningAWeightRefreshesItsMaster) {
  const Variable w(Ones(2, DType::kBF16));
  nn::Adam adam({w}, {.learning_rate = 0x1p-10, .eps = 0});
  const Loss step = Pulling(adam, w);
  Repeat(4, step, 1);
  ASSERT_TRUE(Succeeds(AssignSlice(w, 0, Scalar<int64_t>(0), Full(1, 0.5, DType::kBF16))));
  Repeat(4, step, 1);
  EXPECT_TRUE(Holds(w, 2, {0.5 - 0x1p-8, 1 - 0x1p-7}));
}

TEST_P(SafeStepTest, WithoutMastersOnlyLargeStepsCount) {
  const Variable w(Cast(F64({1, 0}), DType::kBF16));
  nn::Adam adam({w}, {.learning_rate = 0x1p-10, .eps = 0}, {.master_weights = false});
  Repeat(8, Pulling(adam, w), 1);
  EXPECT_TRUE(Holds(w, 2, {1, -0x1p-7}));
}

TEST_P(SafeStepTest, AScaledGradientIsUnscaledInF32) {
  const Variable w(Ones(1, DType::kF16));
  nn::Sgd sgd({w}, {.learning_rate = 0x1p27}, {.loss_scaling = nn::LossScaling{}});
  Repeat(1, Pulling(sgd, w), 0x1p-28F);
  EXPECT_TRUE(Holds(w, 1, {0.5}));
}

TEST_P(SafeStepTest, AGradientThatIsNotFiniteFailsTheStepAndChangesNothing) {
  for (const int64_t accumulate : {1, 2}) {
    const nn::BatchNorm norm(2);
    for (const auto& optimizer : EachRule(nn::Parameters(norm), {.accumulate = accumulate, .clip_value = 1})) {
      const Loss step = StepOf(*optimizer, [&](const Tensor& factor) {
        return Sum(Exp(norm(Cast(Sample({3, 2}), DType::kF32)))) * factor;
      });
      Repeat(3, step, 1);
      const std::vector<Tensor> before = StateOf({{"norm", norm}, {"optimizer", *optimizer}});
      for (const float bad : {NAN, INFINITY})
        EXPECT_TRUE(FailsWith(step(Scalar(bad)), "a gradient has a NaN or an infinity"));
      EXPECT_TRUE(AllMatch(StateOf({{"norm", norm}, {"optimizer", *optimizer}}), before));
      Repeat(1, step, 1);
    }
    EXPECT_TRUE(Holds(norm.num_batches_tracked, {}, {12}));
  }
}

TEST_P(SafeStepTest, ASkippedStepLeavesStatisticsAloneEvenInACheckpointedBlock) {
  const nn::BatchNorm norm(1);
  nn::Sgd sgd(nn::Parameters(norm), {}, {.skip_non_finite = true});
  const Loss step = StepOf(sgd, [&](const Tensor& factor) {
    return Sum(Checkpoint(norm)(Constant<float>({1, 5}, {2, 1}))) * factor;
  });
  Repeat(2, step, NAN);
  EXPECT_TRUE(Holds(Concat({norm.running_mean, norm.running_var}), 2, {0, 1}));
  Repeat(1, step, 1);
  EXPECT_TRUE(Holds(Concat({norm.running_mean, norm.running_var}), 2, {0.3, 1.7}, 1e-6));
  EXPECT_TRUE(Holds(norm.num_batches_tracked, {}, {1}));
}

TEST_P(SafeStepTest, ALossThatFailsOrThrowsLeavesStatisticsAlone) {
  const nn::BatchNorm norm(1);
  nn::Sgd sgd(nn::Parameters(norm));
  const auto forward = [&] { return Flatten(norm(Constant<float>({1, 5}, {2, 1}))); };
  EXPECT_TRUE(
      FailsWith(StepOf(sgd, [&](const Tensor& at) { return Take(forward(), at); })(Scalar<int64_t>(2)), "index 2"));
  EXPECT_THROW(StepOf(sgd, [&](const Tensor& x) { return forward().defined() ? throw std::runtime_error("stop") : x; })(
                   Ones({})),
               std::runtime_error);
  EXPECT_TRUE(Holds(norm.running_mean, 1, {0}));
}

TEST_P(SafeStepTest, AParameterThatTheLossDoesNotReachStaysAsItIs) {
  for (const int64_t accumulate : {1, 2}) {
    const Variable used(Ones(2));
    const Variable unused(Ones(2));
    for (const auto& optimizer : EachRule({unused, used}, {.accumulate = accumulate})) {
      Repeat(2, StepOf(*optimizer, [&](const Tensor& x) { return Sum(used * unused) * x; }), 1);
      const Tensor before = unused;
      Repeat(4, Pulling(*optimizer, used), 1);
      EXPECT_TRUE(Matches(unused, before));
      EXPECT_FALSE(Matches(used, before));
      EXPECT_TRUE(FailsWith(StepOf(*optimizer, [&](const Tensor& x) { return x * Sum(StopGradient(used)); })(Ones({})),
                            "depends on none of the parameters"));
    }
  }
}

TEST_P(SafeStepTest, AWindowCountsOnlyWhatItsOwnCallsReached) {
  const Variable a(Zeros({}));
  const Variable b(Zeros({}));
  nn::Sgd sgd({a, b}, {.learning_rate = 1}, {.accumulate = 2});
  const Loss pull_a = Pulling(sgd, a);
  const Loss pull_b = Pulling(sgd, b);
  Repeat(1, pull_a, 4);
  Repeat(1, pull_b, 6);
  EXPECT_TRUE(Holds(Stack({a, b}), 2, {-2, -3}));
  Repeat(1, pull_a, 100);
  a.SetFrozen(true);
  Repeat(1, pull_b, 0);
  a.SetFrozen(false);
  Repeat(2, pull_a, 1);
  EXPECT_TRUE(Holds(Stack({a, b}), 2, {-3, -3}));
}

TEST_P(SafeStepTest, AccumulatedCallsAreAveragedByTheirWeights) {
  const Variable w(Zeros({}));
  nn::Sgd sgd({w}, {.learning_rate = 1}, {.accumulate = 3});
  // Negative entries are padding.
  const Loss step = StepOf(sgd, [&](const Tensor& x) {
    const Tensor count = Sum(x >= 0);
    return nn::Weighted(Sum(Square(w - x) * (x >= 0)) / count / 2, count);
  });
  for (const Tensor& x : {Constant<float>({1, 2, 3}), Constant<float>({-1, -1, -1}), Constant<float>({14, -1, -1})})
    EXPECT_TRUE(step(x).ok());
  EXPECT_TRUE(Holds(w, {}, {5}, 1e-6));
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(step(Full(3, -1)).ok());
  EXPECT_TRUE(Holds(w, {}, {5}, 1e-6));
  EXPECT_TRUE(Holds(sgd.steps(), {}, {1}));
  EXPECT_TRUE(FailsWith(StepOf(sgd, [&](const Tensor& x) { return nn::Weighted(w * 1, x); })(Scalar(-1.0F)),
                        "the weight must be finite and not negative"));
}

TEST(HalfModelTest, AnAverageOfHalfWeightsMovesByLessThanTheirRounding) {
  const nn::Linear model(Variable(Full({1, 1}, 4, DType::kBF16)), {});
  const nn::Averaged average(model, {.decay = 0.998});
  ASSERT_TRUE(Succeeds(average.Update(model)));
  ASSERT_TRUE(Succeeds(model.weight.Assign(Full({1, 1}, 5, DType::kBF16))));
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(Succeeds(average.Update(model)));
  EXPECT_TRUE(Holds(average.module.weight, {1, 1}, {5 - std::pow(0.998, 100)}, 0.004));
}

TEST(HalfModelTest, BatchNormKeepsWideStatisticsAndPassesOverBadBatches) {
  for (const nn::BatchNorm& norm : {nn::BatchNorm(1, {.momentum = 1, .dtype = DType::kF16}),
                                    nn::Clone(nn::BatchNorm(1, {.momentum = 1}), {.dtype = DType::kF16})}) {
    for (const double edge : {500.0, kInf}) EXPECT_TRUE(norm(Cast(F64({-500, edge}, {2, 1}), DType::kF16)).ok());
    EXPECT_TRUE(Matches(norm.running_var, Full(1, 500'000)));
    nn::SetTraining(norm, false);
    EXPECT_TRUE(Matches(norm(Full({1, 1}, 500, DType::kF16)), Full({1, 1}, std::sqrt(0.5), DType::kF16)));
  }
}

TEST(HalfModelTest, LoadingOrCloningRefusesValuesThatTheDTypeCannotHold) {
  const nn::Linear half(Variable(Ones({1, 2}, DType::kF16)), Variable(Ones(1, DType::kF16)));
  const TensorMap large = {{"weight", Constant<float>({1, 7e4}, {1, 2})}, {"bias", Zeros(1)}};
  EXPECT_TRUE(FailsWith(nn::LoadStateDict(half, large).status(), R"("weight" has a value that is too large for f16)"));
  EXPECT_TRUE(Holds(half.bias, 1, {1}));
  EXPECT_TRUE(Succeeds(
      nn::LoadStateDict(half, {{"weight", Constant<float>({-INFINITY, 6e4}, {1, 2})}, {"bias", Zeros(1)}}).status()));
  EXPECT_TRUE(FailsWith(nn::Clone(nn::Linear(Variable(large.at("weight")), {}), {.dtype = DType::kF16}).weight.status(),
                        "too large for f16"));
}

// A rank may get no examples at all.
TEST_P(SafeStepTest, EachLayerTakesAnEmptyBatch) {
  Generator rng(0);
  const nn::Embedding table(5, 4, rng);
  const nn::Lstm lstm(4, 4, rng, {.batch_first = true});
  const nn::Gru gru(4, 4, rng, {.batch_first = true});
  const nn::Sequential net({nn::TransformerBlock(4, 2, rng), nn::Conv1d(6, 4, 3, rng, {.padding = 1}), nn::BatchNorm(4),
                            nn::GroupNorm(2, 4), nn::MaxPool({.kernel_size = 2}), nn::AvgPool({.kernel_size = 2}),
                            nn::Dropout(0.5, rng), nn::Flatten(), nn::Linear(4, 3, rng)});
  nn::Adam adam({{nn::Parameters(table)}, {nn::Parameters(lstm)}, {nn::Parameters(gru)}, {nn::Parameters(net)}});
  const Loss step = StepOf(adam, [&](const Tensor& ids) {
    return nn::Weighted(CrossEntropy(net(gru(lstm(table(ids)).output).output), Select(ids, 1, 0)), ids.dim(0));
  });
  for (const int64_t examples : {0, 2}) {
    EXPECT_TRUE(Succeeds(step(Zeros({examples, 6}, DType::kI64)).status()));
    EXPECT_TRUE(Holds(adam.steps(), {}, {examples > 0 ? 1.0 : 0}));
  }
}

}  // namespace
}  // namespace spool
