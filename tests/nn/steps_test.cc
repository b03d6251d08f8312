// Twenty steps of each optimizer against PyTorch's, and what StepOptions add.
#include <memory>

#include "tests/nn/recorded.h"

namespace spool {
namespace {

class StepsTest : public testing::TestWithParam<bool> {
 protected:
  Tensor Objective(const Tensor& target) const {
    return Sum(Square(Sum(a * b, 1) - target)) + Sum(Sin(a) * a) + Sum(Pow(b, 4));
  }

  std::function<Tensor(const Tensor&)> StepOf(nn::Optimizer& optimizer) const {
    const auto step = [&](const Tensor& target) { return optimizer.Minimize([&] { return Objective(target); }); };
    if (GetParam()) return Compile(step);
    return step;
  }

  void Restart() const {
    ASSERT_TRUE(Succeeds(AssignAll({a, b}, {Reshape(Linspace(-1, 1.5, 6, DType::kF64), {3, 2}), F64({0.5, -0.8})})));
  }
  Tensor Weights() const { return Concat({Flatten(a), b}); }

  void ExpectLikePyTorch(const std::string& name, nn::Optimizer&& optimizer, int calls = 1) const {
    Restart();
    const auto step = StepOf(optimizer);
    std::vector<Tensor> path;
    for (int i = 0; i < 20 * calls; ++i) {
      b.SetFrozen(name == "adam_frozen" && i >= 3 && i < 9);
      ASSERT_TRUE(step(Scalar(std::cos(i))).ok()) << name;
      if ((i + 1) % calls == 0) path.push_back(Weights());
    }
    EXPECT_TRUE(Matches(Stack(path), Recorded("optimizer/").at(name), 1e-12)) << name;
    EXPECT_TRUE(Holds(optimizer.steps(), {}, {20}));
  }

  Variable a{Zeros({3, 2}, DType::kF64)};
  Variable b{Zeros(2, DType::kF64)};
};
INSTANTIATE_TEST_SUITE_P(, StepsTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Compiled" : "Eager"; });

TEST_P(StepsTest, EachRuleMatchesPyTorch) {
  ExpectLikePyTorch("sgd", nn::Sgd({a, b}, {.learning_rate = 0.05}));
  ExpectLikePyTorch("sgd_nesterov",
                    nn::Sgd({a, b}, {.learning_rate = 0.02, .momentum = 0.9, .nesterov = true, .weight_decay = 0.1}));
  ExpectLikePyTorch("adam", nn::Adam({a, b}, {0.05, 0.8, 0.9, 1e-3, 0.1}));
  ExpectLikePyTorch("adamw", nn::AdamW({a, b}, {.learning_rate = 0.05}));
  ExpectLikePyTorch("rmsprop", nn::RmsProp({a, b}));
  ExpectLikePyTorch("rmsprop_centered", nn::RmsProp({a, b}, {0.01, 0.9, 1e-4, 0.1, 0.5, true}));
}

TEST_P(StepsTest, GroupsFreezingAndAccumulationMatchPyTorch) {
  const nn::ParameterGroups groups = {{.parameters = {a}},
                                      {.parameters = {b}, .learning_rate_scale = 0.3, .weight_decay = 0.5}};
  ExpectLikePyTorch("sgd_groups", nn::Sgd(groups, {.learning_rate = 0.05, .momentum = 0.5}));
  ExpectLikePyTorch("adamw_groups", nn::AdamW(groups, {.learning_rate = 0.05, .weight_decay = 0}));
  ExpectLikePyTorch("adam_frozen", nn::Adam({a, b}, {.learning_rate = 0.05}));
  ExpectLikePyTorch("adam_accumulated", nn::Adam({a, b}, {.learning_rate = 0.05}, {.accumulate = 3}), /*calls=*/3);
}

TEST_P(StepsTest, ClippingAndSchedulesMatchPyTorch) {
  const auto sgd = [&](nn::StepOptions options) {
    return nn::Sgd({a, b}, {.learning_rate = 0.05, .momentum = 0.5}, std::move(options));
  };
  ExpectLikePyTorch("clip_norm", sgd({.clip_norm = 1.5}));
  ExpectLikePyTorch("clip_value", sgd({.clip_value = 0.7}));
  ExpectLikePyTorch("linear_decay", sgd({.schedule = nn::LinearDecay(12, 0.2)}));
  ExpectLikePyTorch("step_decay", sgd({.schedule = nn::StepDecay(6, 0.5)}));
  ExpectLikePyTorch("warm_up_cosine", sgd({.schedule = nn::WarmUp(5, nn::CosineDecay(15, 0.1))}));
}

TEST_P(StepsTest, AStepThatIsNotFiniteIsSkippedWithoutATrace) {
  nn::Adam adam({a, b}, {0.05, 0.8, 0.9, 1e-3, 0.1}, {.skip_non_finite = true});
  nn::RmsProp rmsprop({a, b}, {}, {.skip_non_finite = true});
  for (const auto& [name, optimizer] : std::map<std::string, nn::Optimizer*>{{"adam", &adam}, {"rmsprop", &rmsprop}}) {
    Restart();
    const auto step = StepOf(*optimizer);
    for (int i = 0; i < 4; ++i) {
      step(Scalar(i % 2 == 0 ? kNan : kInf));
      step(Scalar(std::cos(i)));
    }
    EXPECT_TRUE(Matches(Weights(), Select(Recorded("optimizer/").at(name), 0, 3), 1e-12));
    EXPECT_TRUE(Holds(Stack({optimizer->steps(), optimizer->skipped_steps()}), 2, {4, 4}));
  }
}

TEST_P(StepsTest, TheLossScaleHalvesOnOverflowAndGrowsAfterGoodSteps) {
  ExpectLikePyTorch("sgd", nn::Sgd({a, b}, {.learning_rate = 0.05}, {.loss_scaling = nn::LossScaling{8, 3}}));
  nn::Sgd sgd({a, b}, {}, {.loss_scaling = nn::LossScaling{.initial = 8, .growth_interval = 2}});
  const auto step = StepOf(sgd);
  std::vector<Tensor> scales;
  for (const double target : {0.0, kInf, 0.0, 0.0, 0.0}) {
    step(Scalar(target));
    scales.push_back(sgd.loss_scale());
  }
  EXPECT_TRUE(Holds(Stack(scales), 5, {8, 4, 4, 8, 8}));
}

TEST_P(StepsTest, BadOptionsAreRefused) {
  const auto step = [&](nn::StepOptions options) { return nn::Sgd({a}, {}, std::move(options)).Step({a}); };
  EXPECT_TRUE(FailsWith(step({.accumulate = 0}), "nn::Sgd: accumulate must be at least 1"));
  EXPECT_TRUE(FailsWith(step({.clip_norm = -1}), "clip_norm must be at least 0"));
  EXPECT_TRUE(FailsWith(step({.schedule = nn::CosineDecay(0)}), "the steps must be at least 1"));
  a.SetFrozen(true);
  EXPECT_TRUE(FailsWith(step({}), "Step: every parameter is frozen"));
}

Tensor Rosenbrock(const Tensor& x) {
  const Tensor front = Slice(x, 0, 0, -1);
  return Sum(100 * Square(Slice(x, 0, 1, x.size()) - Square(front)) + Square(1 - front));
}

TEST(LbfgsTest, MatchesPyTorchAnIterationAtATimeOrAllAtOnce) {
  for (auto [name, options] : std::map<std::string, nn::LbfgsOptions>{{"lbfgs", {.history = 4}},
                                                                      {"lbfgs_long_steps", {.learning_rate = 30}}}) {
    const Tensor want = Recorded("optimizer/").at(name);
    for (const int iterations : {1, 20}) {
      const Variable x(Linspace(-1.2, 1, 8, DType::kF64));
      options.iterations = iterations;
      nn::Lbfgs lbfgs({x}, options);
      for (int done = iterations; done <= 20; done += iterations) {
        const Tensor loss = lbfgs.Minimize([&] { return Rosenbrock(x); });
        EXPECT_TRUE(Matches(loss, Rosenbrock(x)));
        ASSERT_TRUE(Matches(x, Select(want, 0, done - 1), 1e-8)) << name << " " << done;
      }
    }
  }
}

TEST(LbfgsTest, FindsTheMinimumAtAnyScaleOfTheLoss) {
  for (const double scale : {1e-200, 1e-12, 1.0, 1e12, 1e200}) {
    const Variable x(F64({-1.2, 1, 0.5}));
    nn::Lbfgs lbfgs({x}, {.iterations = 50});
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(lbfgs.Minimize([&] { return scale * Rosenbrock(x); }).ok());
    EXPECT_TRUE(Holds(x, 3, {1, 1, 1}, 1e-3)) << scale;
    EXPECT_TRUE(FailsWith(lbfgs.Minimize([] { return Scalar(1.0); }), "depends on none of the parameters"));
  }
}

TEST(LbfgsTest, BacksAwayFromWhereTheLossIsNan) {
  const Variable x(Scalar(30.0));
  const Variable fixed(Scalar(2.0));
  fixed.SetFrozen(true);
  nn::Lbfgs lbfgs({x, fixed}, {.learning_rate = 100, .iterations = 50});
  EXPECT_TRUE(lbfgs.Minimize([&] { return x - fixed * Log(x); }).ok());
  EXPECT_TRUE(AllMatch({x, fixed}, {Scalar(2.0), Scalar(2.0)}, 1e-4));
}

TEST(LbfgsTest, AFailureMidwayLeavesEverythingAsItWas) {
  const Variable x(F64({-1.2, 1}));
  nn::Lbfgs lbfgs({x});
  int calls = 0;
  EXPECT_TRUE(
      FailsWith(lbfgs.Minimize([&] { return ++calls < 5 ? Rosenbrock(x) : Take(x, Scalar(2)); }), "Take: index 2"));
  EXPECT_THROW(lbfgs.Minimize([&] { return ++calls < 10 ? Rosenbrock(x) : throw std::runtime_error("stop"); }),
               std::runtime_error);
  EXPECT_TRUE(FailsWith(lbfgs.Minimize([&] { return Sum(Log(x)); }), "not finite at the start"));
  EXPECT_TRUE(Holds(x, 2, {-1.2, 1}));
  EXPECT_TRUE(Holds(lbfgs.iterations(), {}, {0}));
}

TEST(AveragedTest, MatchesPyTorch) {
  for (const auto& [name, options] :
       std::map<std::string, nn::AveragedOptions>{{"mean", {}}, {"exponential", {.decay = 0.8}}}) {
    const nn::Linear model(Variable(Full({3, 1}, kNan, DType::kF64)), {});
    const nn::Averaged average(model, options);
    for (int step = 0; step < 20; ++step) {
      ASSERT_TRUE(Succeeds(model.weight.Assign(Reshape(Cos(Arange(3, DType::kF64) + step), {3, 1}))));
      ASSERT_TRUE(Succeeds(average.Update(model)));
    }
    EXPECT_TRUE(Matches(average.module.weight, Recorded("averaged/").at(name), 1e-14));
  }
}

}  // namespace
}  // namespace spool
