#include "tests/expect.h"

namespace spool {
namespace {

using Tensors = std::vector<Tensor>;

enum class Way { kEager, kCompiled, kMapped, kMappedAndCompiled };

struct Measured {
  Tensors gradients;
  int64_t peak_bytes;
};

// 64 layers with dropout after each block of 8.
Measured DeepGradient(Way way, bool checkpointed) {
  CpuContext cpu({.threads = 1});
  const ContextScope scope(cpu);
  Generator rng(0);
  std::vector<nn::Sequential> blocks(8);
  std::vector<Variable> parameters;
  for (nn::Sequential& block : blocks) {
    for (int i = 0; i < 8; ++i) block.layers.insert(block.layers.end(), {nn::Linear(8, 8, rng), Tanh});
    block.layers.emplace_back(nn::Dropout(0.1, rng));
    for (const Variable& parameter : nn::Parameters(block)) parameters.push_back(parameter);
  }
  const auto net = [&](Tensor x) {
    for (const nn::Sequential& block : blocks) x = checkpointed ? Checkpoint(block)(x) : block(x);
    return Sum(x);
  };
  const bool mapped = way == Way::kMapped || way == Way::kMappedAndCompiled;
  const auto gradient = Grad([&](const Tensor& x) { return mapped ? Sum(Vmap(net)(x)) : net(x); }, parameters);
  const Tensor x = RandomNormal({4096, 8}, rng);
  cpu.ResetPeakMemory();
  Tensors gradients = way == Way::kCompiled || way == Way::kMappedAndCompiled ? Compile(gradient)(x) : gradient(x);
  gradients.push_back(rng.state());
  return {gradients, cpu.memory().peak_bytes};
}

TEST(CheckpointTest, KeepsAThirdOfTheBytesAndGivesTheSameGradients) {
  for (const Way way : {Way::kEager, Way::kCompiled, Way::kMapped, Way::kMappedAndCompiled}) {
    const Measured plain = DeepGradient(way, false);
    const Measured checkpointed = DeepGradient(way, true);
    EXPECT_TRUE(AllMatch(checkpointed.gradients, plain.gradients)) << static_cast<int>(way);
    EXPECT_LE(3 * checkpointed.peak_bytes, plain.peak_bytes) << static_cast<int>(way);
  }
}

TEST(CheckpointTest, CallsTheFunctionAndMakesItsAssignmentsOnce) {
  int calls = 0;
  const Variable count(Scalar(0.0));
  const auto f = Checkpoint([&](const Tensor& x) {
    ++calls;
    EXPECT_TRUE(Succeeds(count.Assign(count + 1)));
    return x * x * count;
  });
  EXPECT_TRUE(Holds(Grad(Grad(f))(Scalar(3.0)), {}, {2}));
  EXPECT_EQ(calls, 1);
  const auto compiled = Compile(Grad(f));
  EXPECT_TRUE(
      AllMatch({compiled(Scalar(3.0)), compiled(Scalar(3.0)), count}, {Scalar(12.0), Scalar(18.0), Scalar(3.0)}));
}

TEST(CheckpointTest, CapturedTensorsGetTheirGradients) {
  const auto f = [](const Tensor& x, const Tensor& w) {
    const Tensor hidden = Sin(w);
    return Checkpoint([&](const Tensor& a) {
      return Tensors{Checkpoint([&] { return a * hidden * w; })(), hidden, ArgMax(a, 0)};
    })(x);
  };
  EXPECT_TRUE(Succeeds(CheckGradients(f, {Sample(3), Sample(3, 1)}, {.order = 3})));
}

TEST(CheckpointTest, UsesTheRulesOfTheDerivativeAroundIt) {
  GradientRegistry registry = GradientRegistry::Default();
  ASSERT_TRUE(Succeeds(registry.Remove(ops::kExp)));
  ASSERT_TRUE(Succeeds(registry.Register(ops::kExp, {Reads::kNothing, [](const Step&) { return 10; }})));
  EXPECT_TRUE(Holds(Grad(Checkpoint(Exp), {.registry = &registry})(Scalar(0.0)), {}, {10}));
}

TEST(CheckpointTest, AFailureAssignsNothing) {
  const Variable count(Scalar(0));
  const auto f =
      Checkpoint([&](const Tensor& index) { return count.Assign(count + 1).ok() ? Take(Ones(2), index) : Tensor(); });
  EXPECT_TRUE(FailsWith(f(Scalar(5)), "Take: index 5"));
  EXPECT_TRUE(FailsWith(f(Ones(1)), "Take: the indices must be integers"));
  EXPECT_TRUE(FailsWith(Checkpoint(Neg)(Zeros(-1)), "Zeros: "));
  EXPECT_TRUE(Holds(count, {}, {0}));
}

}  // namespace
}  // namespace spool
