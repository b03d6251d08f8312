#include "tests/expect.h"

namespace spool {
namespace {

// Five steps on Sum(w sin w) from [1, -2, 0.5]. The expected values are from torch.optim 2.10 in float64.
template <class Optimizer, class Options>
Tensor AfterFiveSteps(const Options& options, DType dtype = DType::kF64) {
  const Variable w(Cast(F64({1, -2, 0.5}), dtype));
  Optimizer optimizer({w}, options);
  for (int step = 0; step < 5; ++step) EXPECT_TRUE(optimizer.Minimize([&] { return Sum(Sin(w) * w); }).ok());
  return w;
}

TEST(OptimizerTest, SgdMatchesPyTorch) {
  const auto run = [](const nn::SgdOptions& options) { return AfterFiveSteps<nn::Sgd>(options); };
  EXPECT_TRUE(
      Holds(run({.learning_rate = 0.1}), 3, {0.40955425336106027, -1.9352839202207257, 0.1726899386738428}, 1e-14));
  EXPECT_TRUE(Holds(run({.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.05}), 3,
                    {-0.4166261237313663, -1.6014066904951523, -0.27850383900558034}, 1e-14));
  EXPECT_TRUE(Holds(run({.learning_rate = 0.1, .momentum = 0.9, .nesterov = true}), 3,
                    {-0.354280034957768, -1.6659468948974199, -0.20184880573457276}, 1e-14));
}

TEST(OptimizerTest, AdamMatchesPyTorchInEveryFloatingDType) {
  const std::vector<double> want = {0.503049726619494, -1.5354848968662944, 0.025150642119004113};
  for (const auto& [dtype, tolerance] : {std::pair(DType::kF64, 1e-14), {DType::kF32, 1e-6}, {DType::kF16, 2e-3}}) {
    EXPECT_TRUE(Holds(AfterFiveSteps<nn::Adam>(nn::AdamOptions{.learning_rate = 0.1}, dtype), 3, want, tolerance));
  }
  const nn::AdamOptions unusual{.learning_rate = 0.1, .beta1 = 0.5, .beta2 = 0.8, .eps = 1e-2, .weight_decay = 0.05};
  EXPECT_TRUE(Holds(AfterFiveSteps<nn::Adam>(unusual), 3,
                    {0.5139359696291455, -1.4847433314526128, 0.062342031255318744}, 1e-14));
}

TEST(OptimizerTest, MinimizePassesAuxiliaryResultsThrough) {
  const Variable w(Scalar(3.0));
  nn::Sgd sgd({w}, {.learning_rate = 1});
  ASSERT_TRUE(Succeeds(sgd.SetLearningRate(0.25)));
  const auto [loss, aux] = sgd.Minimize([&] { return WithAux{w * w, std::pair(w + 1, 7)}; });
  EXPECT_TRUE(AllMatch({loss, aux.first, w}, {Scalar(9.0), Scalar(4.0), Scalar(1.5)}));
  EXPECT_EQ(aux.second, 7);
}

TEST(OptimizerTest, AdamLeavesTensorsThatShareItsMemoryAlone) {
  const Tensor initial = Sample(100);
  const Variable w(initial);
  nn::Adam adam({w});
  ASSERT_TRUE(Succeeds(adam.Step({initial})));
  const Tensor view = Slice(w, 0, 0, 50);
  const std::vector<double> before = Values(view);
  ASSERT_TRUE(Succeeds(adam.Step({w})));
  EXPECT_TRUE(Matches(initial, Sample(100)));
  EXPECT_TRUE(Holds(view, 50, before));
}

TEST(OptimizerTest, AFailedStepLeavesNoTrace) {
  const Variable a(F64({1, 2}));
  const Variable b(Scalar(3.0));
  nn::Adam adam({a, b}, {.learning_rate = 0.5, .eps = 0});
  EXPECT_TRUE(FailsWith(adam.Step({F64({9, 9})}), "Step: got 1 gradients for 2 parameters"));
  EXPECT_TRUE(FailsWith(adam.Step({F64({9, 9}), Ones(1)}), "gradient 1 is f32[1], but its parameter is f64[]"));
  EXPECT_TRUE(FailsWith(adam.Minimize([&] { return Sum(Take(a, Scalar(5))) * b; }), "Take: index 5"));
  EXPECT_TRUE(
      FailsWith(adam.Minimize([&] { return a * b; }), "Minimize: the function must return one floating number"));
  // Only a first step moves each element by exactly the learning rate.
  ASSERT_TRUE(Succeeds(adam.Step({F64({4, -4}), Scalar(1.0)})));
  EXPECT_TRUE(AllMatch({a, b}, {F64({0.5, 2.5}), Scalar(2.5)}, 1e-15));
}

TEST(OptimizerTest, RunningOutOfMemoryInAStepChangesNothing) {
  const Variable small(F64({1, 2}));
  const Variable huge(Ones({int64_t{1} << 25, int64_t{1} << 25}));
  EXPECT_TRUE(FailsWith(nn::Adam({small, huge}).Step({small, huge}), "Step: out of memory"));
  EXPECT_TRUE(FailsWith(nn::Sgd({small, huge}).Step({small, huge}), "Step: out of memory"));
  EXPECT_TRUE(Holds(small, 2, {1, 2}));
}

TEST(OptimizerTest, RefusesBadOptionsAndParameters) {
  const Variable w(Ones(1));
  EXPECT_TRUE(
      FailsWith(nn::Adam({w}, {.beta1 = 1}).Step({Ones(1)}), "nn::Adam: beta1 must be at least 0 and less than 1"));
  EXPECT_TRUE(FailsWith(nn::Sgd({w}, {.learning_rate = kNan}).status(), "nn::Sgd: learning_rate must be"));
  EXPECT_TRUE(FailsWith(nn::Sgd({w}, {.nesterov = true}).status(), "nesterov needs a momentum"));
  EXPECT_TRUE(FailsWith(nn::Sgd({w}).SetLearningRate(-1), "must be finite and not negative"));
  EXPECT_TRUE(FailsWith(nn::Adam({w, w}).status(), "parameter 1 is listed twice"));
  EXPECT_TRUE(FailsWith(nn::Adam({Variable(Arange(2))}).status(), "i64[2], is not floating"));
  EXPECT_TRUE(FailsWith(nn::Adam(std::vector<Variable>()).status(), "there are no parameters"));
}

}  // namespace
}  // namespace spool
