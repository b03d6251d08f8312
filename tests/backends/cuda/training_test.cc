// Whole steps on the GPU, eager and compiled. A compiled step is fused from its second call, and replayed from its
// third.
#include "bench/models.h"
#include "tests/backends/cuda/on_gpu.h"

namespace spool {
namespace {

using Step = std::function<Tensor(const Tensor&, const Tensor&)>;

template <class Model>
Step StepOf(const Model& model, nn::Optimizer& optimizer, bool compiled) {
  const auto step = [&model, &optimizer](const Tensor& x, const Tensor& classes) {
    return optimizer.Minimize([&] { return CrossEntropy(Flatten(model(x), 0, -2), classes); });
  };
  return compiled ? Step(Compile(step)) : Step(step);
}

// The losses of ten steps, each on a new batch.
template <class Model, class Batch>
std::vector<Tensor> TenSteps(const Model& model, const Batch& batch, bool compiled) {
  nn::Adam adam(nn::Parameters(model));
  const Step step = StepOf(model, adam, compiled);
  std::vector<Tensor> losses;
  for (int i = 0; i < 10; ++i) losses.push_back(std::apply(step, batch()));
  return losses;
}

auto Pictures(const Shape& shape, Generator& rng) {
  return [shape, &rng] { return std::tuple{RandomUniform(shape, rng), RandomInteger(shape[0], 0, 10, rng)}; };
}

class CudaTrainingTest : public testing::TestWithParam<bool> {
 protected:
  // Adam divides by the size of a gradient, which magnifies the rounding of those near zero.
  static constexpr double kDrift = 1e-4;

  void TearDown() override { EXPECT_TRUE(Succeeds(TheGpu().fusion_status())); }
};
INSTANTIATE_TEST_SUITE_P(, CudaTrainingTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Compiled" : "Eager"; });

TEST_P(CudaTrainingTest, TenStepsOfTheMlpMatchTheCpu) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        Generator rng(0);
        return TenSteps(bench::MlpNet(rng), Pictures({128, 784}, rng), GetParam());
      },
      kDrift));
}

TEST_P(CudaTrainingTest, TenStepsOfTheCnnMatchTheCpu) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        Generator rng(0);
        return TenSteps(bench::CnnNet(rng), Pictures({64, 1, 28, 28}, rng), GetParam());
      },
      kDrift));
}

TEST_P(CudaTrainingTest, TenStepsOfASmallGptMatchTheCpu) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        Generator rng(0);
        const auto batch = [&] {
          return std::tuple{RandomInteger({4, 16}, 0, 32, rng), RandomInteger(64, 0, 32, rng)};
        };
        return TenSteps(bench::Gpt({.vocabulary = 32, .time = 16, .width = 32, .heads = 4, .blocks = 2}, rng), batch,
                        GetParam());
      },
      kDrift));
}

TEST_P(CudaTrainingTest, FollowsDrawsAScheduleAndWeightsThatMove) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        Generator rng(0);
        const nn::Sequential net({nn::Linear(6, 16, rng), Tanh, nn::Dropout(0.25, rng), nn::Linear(16, 10, rng)});
        nn::Sgd sgd(nn::Parameters(net), {.learning_rate = 0.1, .momentum = 0.9});
        const Step step = StepOf(net, sgd, GetParam());
        std::vector<Tensor> results;
        for (int i = 0; i < 8; ++i) {
          EXPECT_TRUE(Succeeds(sgd.SetLearningRate(0.1 / (i + 1))));
          results.push_back(std::apply(step, Pictures({5, 6}, rng)()));
          results.push_back(nn::Parameters(net)[0]);
        }
        return results;
      },
      1e-5));
}

TEST_P(CudaTrainingTest, AStepWithABadLabelChangesNothing) {
  for (const bool with_adam : {false, true}) {
    const auto train = [&](bool with_bad_steps) {
      Generator rng(0);
      const nn::Linear net(4, 10, rng);
      nn::Adam adam(nn::Parameters(net));
      nn::Sgd sgd(nn::Parameters(net), {.learning_rate = 0.1, .momentum = 0.9});
      const Step step = StepOf(net, with_adam ? static_cast<nn::Optimizer&>(adam) : sgd, GetParam());
      std::vector<Tensor> failures;
      for (int i = 0; i < 4; ++i) {
        const auto [x, classes] = Pictures({3, 4}, rng)();
        if (with_bad_steps) failures.push_back(step(x, Full(3, 10 + i, DType::kI64)));
        EXPECT_TRUE(step(x, classes).ok());
      }
      for (size_t i = 0; i < failures.size(); ++i) {
        EXPECT_TRUE(FailsWith(failures[i], "CrossEntropy: index " + std::to_string(10 + i) + " is out of range"));
      }
      return nn::ParameterValues(net);
    };
    EXPECT_TRUE(AllMatch(train(true), train(false))) << with_adam;
  }
}

TEST(CudaCompileTest, FusesChainsOfEveryDType) {
  EXPECT_TRUE(AgreesWithCpu(
      [] {
        const auto f = Compile([](const Tensor& x, const Tensor& n, const Tensor& bytes) {
          return std::vector{Where(LogicalAnd(x > 0, n != 2), Gelu(x * 2), Sigmoid(x)),
                             Sum(Lgamma(Exp(x) + 1), 0),
                             Maximum(n * n - 3, n),
                             bytes * bytes + 200,
                             Cast(n, DType::kI32) * 2'000'000'000 + 1,
                             Tanh(Cast(x, DType::kF32)) + 1};
        });
        std::vector<Tensor> results;
        for (int call = 0; call < 4; ++call) {
          const Tensor x = Sample({7, 45}, call);
          const Tensor n = Arange(45) + call;
          for (Tensor& result : f(call % 2 == 0 ? x : Scattered(x), n, Cast(n, DType::kU8)))
            results.push_back(std::move(result));
        }
        return results;
      },
      1e-6));
  EXPECT_TRUE(Succeeds(TheGpu().fusion_status()));
}

TEST(CudaCompileTest, ControlFlowFollowsTheData) {
  EXPECT_TRUE(AgreesWithCpu([] {
    const auto branch = Compile([](const Tensor& x) {
      return While([](const Tensor& v) { return Max(v) > 1; }, [](const Tensor& v) { return v / 2; },
                   Cond(Sum(x) > 0, Exp, Abs, x));
    });
    const auto loop = Compile(Grad([](const Tensor& x) {
      return Sum(Scan([](const Tensor& h, const Tensor& entry) { return std::pair(Tanh(h * entry + 1), h); },
                      Select(x, 0, 0), x)
                     .first);
    }));
    std::vector<Tensor> results;
    for (int call = 0; call < 5; ++call) {
      const Tensor x = Sample({6, 3}, call, -3, 3);
      results.insert(results.end(), {branch(x), loop(x)});
    }
    return results;
  }));
}

}  // namespace
}  // namespace spool
