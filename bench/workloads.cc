// Whole steps in f32, written as a user would write them. docs/performance.md describes each.
#include <spool/spool.h>

#include <benchmark/benchmark.h>

#include "models.h"
#include "timing.h"

namespace spool::bench {
namespace {

// A compiled step takes its data as arguments, so none of its work can be folded away.
template <class Step, class... Data>
void TimeStep(benchmark::State& state, bool compiled, const Step& step, const Data&... data) {
  if (compiled) return Time(state, Compile(step), data...);
  Time(state, step, data...);
}

// Times Adam on loss(model(x), y), in mixed precision if there is a `half`.
template <class Model, class Loss>
void Train(benchmark::State& state, bool compiled, const Model& model, const Loss& loss, const Tensor& inputs,
           const Tensor& targets, std::optional<DType> half = {}) {
  nn::Adam adam(nn::Parameters(model));
  const auto step = [&](const Tensor& x, const Tensor& y) {
    const auto forward = [&] { return loss(model(x), y); };
    return adam.Minimize([&] { return half.has_value() ? WithMixedPrecision(*half, forward) : forward(); });
  };
  DefaultCpu().ResetPeakMemory();
  TimeStep(state, compiled, step, inputs, targets);
  state.counters["peak_MB"] = 1e-6 * static_cast<double>(DefaultCpu().memory().peak_bytes);
}

Tensor SquaredError(const Tensor& prediction, const Tensor& target) { return MseLoss(prediction, target); }

Tensor Misclassification(const Tensor& logits, const Tensor& classes) {
  return CrossEntropy(Flatten(logits, 0, -2), classes);
}

void Chain(benchmark::State& state, bool compiled) {
  Generator rng(0);
  const auto chain = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    Tensor h = x;
    for (int i = 0; i < 100; ++i) h = Tanh(h * w + b);
    return Sum(h);
  };
  const Tensor x = RandomUniform(8, rng);
  const Tensor w = RandomUniform(8, rng);
  TimeStep(state, compiled, Grad<1, 2>(chain), x, w, RandomUniform(8, rng));
}

void Policy(benchmark::State& state, bool compiled) {
  Generator rng(0);
  const nn::Sequential net = PolicyNet(rng);
  const Tensor x = RandomNormal({32, 8}, rng);
  Train(state, compiled, net, SquaredError, x, RandomNormal({32, 4}, rng));
}

void Pinn(benchmark::State& state, bool compiled) {
  Generator rng(0);
  const nn::Sequential net({nn::Linear(2, 32, rng), Tanh, nn::Linear(32, 32, rng), Tanh, nn::Linear(32, 32, rng), Tanh,
                            nn::Linear(32, 1, rng)});
  nn::Adam adam(nn::Parameters(net));
  const auto first_order = Grad<0, 1>([&](const Tensor& x, const Tensor& t) {
    const Tensor u = net(Concat({x, t}, 1));
    return WithAux{Sum(u), u};
  });
  const auto second_order = Grad([&](const Tensor& x, const Tensor& t) {
    const auto [slopes, u] = first_order(x, t);
    const auto& [u_x, u_t] = slopes;
    return WithAux{Sum(u_x), u_t + u * u_x};
  });
  const auto step = [&](const Tensor& x, const Tensor& t) {
    return adam.Minimize([&] {
      const auto [u_xx, transport] = second_order(x, t);
      return Mean(Square(transport - 0.01 * u_xx));
    });
  };
  const Tensor x = RandomUniform({256, 1}, rng);
  TimeStep(state, compiled, step, x, RandomUniform({256, 1}, rng));
}

void Recurrent(benchmark::State& state, bool compiled) {
  Generator rng(0);
  const LstmNet net{nn::Lstm(16, 64, rng), nn::Linear(64, 1, rng)};
  const Tensor x = RandomNormal({32, 16, 16}, rng);
  Train(state, compiled, net, SquaredError, x, RandomNormal({16, 1}, rng));
}

void Mlp(benchmark::State& state, bool compiled) {
  Generator rng(0);
  const nn::Sequential net = MlpNet(rng);
  const Tensor x = RandomUniform({128, 784}, rng);
  Train(state, compiled, net, Misclassification, x, RandomInteger(128, 0, 10, rng));
}

void Cnn(benchmark::State& state, bool compiled, int64_t batch = 64) {
  Generator rng(0);
  const nn::Sequential net = CnnNet(rng);
  const Tensor x = RandomUniform({batch, 1, 28, 28}, rng);
  Train(state, compiled, net, Misclassification, x, RandomInteger(batch, 0, 10, rng));
}

void Transformer(benchmark::State& state, bool compiled, int64_t batch = 16, int64_t blocks = 4,
                 std::optional<DType> half = {}) {
  Generator rng(0);
  const Gpt net({.vocabulary = 128, .time = 64, .width = 128, .heads = 4, .blocks = blocks}, rng);
  const Tensor ids = RandomInteger({batch, 64}, 0, 128, rng);
  Train(state, compiled, net, Misclassification, ids, RandomInteger(batch * 64, 0, 128, rng), half);
}

void Pointwise(benchmark::State& state, bool compiled) {
  Generator rng(0);
  const auto formula = [](const Tensor& x, const Tensor& y) {
    return Sum(Sigmoid(x * y) * Tanh(x + y) + Exp(-(x * x)));
  };
  const Tensor x = RandomNormal(1 << 22, rng);
  TimeStep(state, compiled, Grad<0, 1>(formula), x, RandomNormal(1 << 22, rng));
}

#define SPOOL_WORKLOAD(name, function)                                                                          \
  BENCHMARK_CAPTURE(function, eager, false)->Name(name "/eager")->UseRealTime()->Unit(benchmark::kMicrosecond); \
  BENCHMARK_CAPTURE(function, compiled, true)->Name(name "/compiled")->UseRealTime()->Unit(benchmark::kMicrosecond)

SPOOL_WORKLOAD("chain", Chain);
SPOOL_WORKLOAD("policy", Policy);
SPOOL_WORKLOAD("pinn", Pinn);
SPOOL_WORKLOAD("lstm", Recurrent);
SPOOL_WORKLOAD("mlp", Mlp);
SPOOL_WORKLOAD("cnn", Cnn);
SPOOL_WORKLOAD("gpt", Transformer);
SPOOL_WORKLOAD("pointwise", Pointwise);

void CnnOfMoreExamples(benchmark::State& state, bool compiled) { Cnn(state, compiled, 640); }
void TransformerOfMoreExamples(benchmark::State& state, bool compiled) { Transformer(state, compiled, 160); }
void TransformerOfMoreBlocks(benchmark::State& state, bool compiled) { Transformer(state, compiled, 16, 40); }

void TransformerInBF16(benchmark::State& state, bool compiled) { Transformer(state, compiled, 16, 4, DType::kBF16); }
void TransformerInF16(benchmark::State& state, bool compiled) { Transformer(state, compiled, 16, 4, DType::kF16); }

SPOOL_WORKLOAD("gpt_bf16", TransformerInBF16);
SPOOL_WORKLOAD("gpt_f16", TransformerInF16);
SPOOL_WORKLOAD("cnn_10x_batch", CnnOfMoreExamples);
SPOOL_WORKLOAD("gpt_10x_batch", TransformerOfMoreExamples);
SPOOL_WORKLOAD("gpt_10x_depth", TransformerOfMoreBlocks);

}  // namespace
}  // namespace spool::bench
