// What only compiled programs do: fused and folded BatchNorm, and weights that are packed once.
#include <thread>

#include "tests/backends/cpu/instruction_sets.h"
#include "tests/expect.h"

namespace spool {
namespace {

SPOOL_ON_EACH_INSTRUCTION_SET(FusionTest);

Tensor Floats(const Shape& shape, int seed = 0) { return Sample(shape, seed, -1, 1, DType::kF32); }

// It has each kind of convolution, and norms with and without a residual and a Relu.
struct Block {
  explicit Block(Generator& rng)
      : convs{nn::Conv2d(3, 16, 3, rng, {.stride = 2, .padding = 1}), nn::Conv2d(16, 16, 3, rng, {.padding = 1}),
              nn::Conv2d(16, 16, 3, rng, {.padding = 1, .groups = 16}), nn::Conv2d(16, 16, 1, rng, {.bias = false})},
        norms{nn::BatchNorm(16), nn::BatchNorm(16), nn::BatchNorm(16), nn::BatchNorm(16)} {}

  Tensor operator()(const Tensor& images) const {
    const auto layer = [&](int i, const Tensor& x) { return norms[i](convs[i](x)); };
    const Tensor first = Relu(layer(0, images));
    const Tensor second = Relu(layer(1, first) + first);
    return layer(3, Relu(second + layer(2, second))) + second;
  }

  void Visit(nn::Visitor& visit) {
    visit("convs", convs);
    visit("norms", norms);
  }

  std::vector<nn::Conv2d> convs;
  std::vector<nn::BatchNorm> norms;
};

TEST_P(FusionTest, ACompiledResidualBlockTrainsAndEvaluatesAsItDoesEagerly) {
  Generator rng(0);
  Generator same(0);
  Block eager(rng);
  Block fused(same);
  nn::Sgd eager_sgd(nn::Parameters(eager), {.learning_rate = 0.1});
  nn::Sgd fused_sgd(nn::Parameters(fused), {.learning_rate = 0.1});
  const auto loss = [](const Block& block, const Tensor& x) { return Mean(Sin(block(x) + 1)); };
  const auto step = Compile([&](const Tensor& x) { return fused_sgd.Minimize([&] { return loss(fused, x); }); });
  const auto infer = Compile([&](const Tensor& x) { return fused(x); });
  for (int turn = 0; turn < 3; ++turn) {
    const Tensor x = Floats({3, 3, 15, 16}, turn) + 2;
    for (Block* block : {&eager, &fused}) nn::SetTraining(*block, true);
    ASSERT_TRUE(Matches(step(x), eager_sgd.Minimize([&] { return loss(eager, x); }), 1e-5));
    ASSERT_TRUE(AllMatch(nn::ParameterValues(fused), nn::ParameterValues(eager), 1e-5));
    for (Block* block : {&eager, &fused}) nn::SetTraining(*block, false);
    ASSERT_TRUE(Matches(infer(x), eager(x), 1e-4));
    // A filter that is packed for Winograd's method must not turn this into NaN.
    const Tensor spoilt = Where(Reshape(Arange(x.size()), x.shape()) == 100, 3e38, x);
    ASSERT_TRUE(Matches(Select(infer(spoilt), 0, 2), Select(eager(x), 0, 2), 1e-4));
  }
}

TEST_P(FusionTest, PackedWeightsFollowEveryKindOfWrite) {
  for (const int64_t outputs : {2, 70}) {
    const Variable weight(Floats({outputs, 40}));
    const Variable bias(Floats(outputs, 1));
    const auto layer = [&](const Tensor& x) { return Tanh(Linear(x, weight, bias)) + MatMul(x, Transpose(weight)); };
    const auto compiled = Compile(layer);
    const auto agrees = [&] { return Matches(compiled(Floats({3, 40}, 2)), layer(Floats({3, 40}, 2)), 1e-5); };
    nn::Adam adam({weight, bias}, {.learning_rate = 0.1});
    const auto step = [&] { return adam.Minimize([&] { return Sum(layer(Floats({1, 40}))); }); };
    EXPECT_TRUE(agrees());
    ASSERT_TRUE(Succeeds(bias.Assign(Floats(outputs, 3))));
    EXPECT_TRUE(agrees());
    ASSERT_TRUE(step().ok());
    EXPECT_TRUE(agrees());
    ASSERT_TRUE(Compile(step)().ok());
    EXPECT_TRUE(agrees());
    // Panels are as wide as a context's vectors make them.
    CpuContext narrow({.widest = InstructionSet::kSse4});
    const ContextScope scope(narrow);
    EXPECT_TRUE(agrees());
  }
}

TEST_P(FusionTest, AReaderOfPackedWeightsSeesAWriteOfAnotherThreadOnceItIsMade) {
  const Variable weight(Zeros({64, 16}));
  const auto compiled = Compile([&](const Tensor& x) { return Linear(x, weight); });
  std::atomic<int> written = 0;
  std::thread writer([&] {
    for (int i = 1; i <= 300; written = i++) EXPECT_TRUE(Succeeds(weight.Assign(Full({64, 16}, i))));
  });
  for (int least = 0; least < 300;) {
    least = written;
    const Tensor y = compiled(Ones({1, 16}) / 16);
    EXPECT_TRUE(Matches(Min(y), Max(y)));
    EXPECT_GE(Values(Min(y))[0], least);
  }
  writer.join();
}

TEST_P(FusionTest, AWideGruMatchesItsEquations) {
  constexpr int64_t kUnits = 37;
  Generator rng(0);
  const nn::Gru gru(5, kUnits, rng);
  const std::vector<Variable> w = nn::Parameters(gru);
  const Tensor x = Sample({6, 19, 5}, 0, -2, 2, DType::kF32);
  const auto by_hand = [&](const Tensor& sequence) {
    std::vector<Tensor> states = {Zeros({19, kUnits})};
    for (const Tensor& entry : Unstack(sequence)) {
      const std::vector<Tensor> a = Split(Linear(entry, w[0], w[2]), {kUnits, kUnits, kUnits}, 1);
      const std::vector<Tensor> b = Split(Linear(states.back(), w[1], w[3]), {kUnits, kUnits, kUnits}, 1);
      const Tensor update = Sigmoid(a[1] + b[1]);
      states.push_back((1 - update) * Tanh(a[2] + Sigmoid(a[0] + b[0]) * b[2]) + update * states.back());
    }
    return Stack(absl::MakeSpan(states).subspan(1));
  };
  const auto fused = [&](const Tensor& sequence) { return gru(sequence).output; };
  const Tensor cotangent = Sample({6, 19, kUnits}, 1, -1, 1, DType::kF32);
  EXPECT_TRUE(
      AllMatch({fused(x), Vjp(fused, x).pullback(cotangent)}, {by_hand(x), Vjp(by_hand, x).pullback(cotangent)}, 1e-5));
}

TEST_P(FusionTest, ACompiledAdamStepLeavesEveryValueThatWasReadAsItWas) {
  Generator rng(0);
  Generator same(0);
  const nn::Sequential eager({nn::Linear(3, 20, rng), Tanh, nn::Linear(20, 2, rng)});
  const nn::Sequential fused({nn::Linear(3, 20, same), Tanh, nn::Linear(20, 2, same)});
  nn::Adam eager_adam(nn::Parameters(eager));
  nn::Adam fused_adam(nn::Parameters(fused));
  const Variable weight = nn::Parameters(fused)[0];
  const Variable lagging(ZerosLike(weight));
  const Tensor x = Floats({5, 3}, 0);
  const auto train = [&] { return fused_adam.Minimize([&] { return Sum(Sin(fused(x))); }); };
  const auto plain = Compile(train);
  const auto keeping = Compile([&] {
    lagging.Assign(weight.Read()).IgnoreError();
    return train();
  });
  for (int turn = 0; turn < 9; ++turn) {
    const std::vector<double> before = Values(weight);
    const Tensor held = turn % 4 == 2 ? weight.Read() : Tensor();
    const bool keeps = turn == 4 || turn == 5;
    ASSERT_TRUE(Matches(keeps ? keeping() : plain(), eager_adam.Minimize([&] { return Sum(Sin(eager(x))); }), 1e-5));
    ASSERT_TRUE(AllMatch(nn::ParameterValues(fused), nn::ParameterValues(eager), 1e-5));
    if (held.defined() || keeps) {
      ASSERT_TRUE(Holds(keeps ? lagging.Read() : held, {20, 3}, before)) << turn;
    }
  }
}

TEST(FusionMemoryTest, LargeWeightsAreNotKeptTwice) {
  CpuContext cpu({.threads = 1});
  const ContextScope scope(cpu);
  const Variable weight(Floats({1500, 1500}));
  const auto compiled = Compile([&](const Tensor& x) { return Linear(x, weight); });
  cpu.ResetPeakMemory();
  const int64_t before = cpu.memory().peak_bytes;
  EXPECT_TRUE(compiled(Floats({30, 1500})).ok());
  EXPECT_LT(cpu.memory().peak_bytes - before, weight.cell().size());
}

}  // namespace
}  // namespace spool
