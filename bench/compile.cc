// What Compile and Checkpoint cost: the time of a first call, and the peak memory of a gradient.
#include <spool/spool.h>

#include <benchmark/benchmark.h>

#include <vector>

#include "models.h"
#include "timing.h"

namespace spool::bench {
namespace {

// Tracing, the passes, planning and the first run.
void CompilePolicy(benchmark::State& state) {
  Generator rng(0);
  const nn::Sequential net = PolicyNet(rng);
  nn::Adam adam(nn::Parameters(net));
  const auto step = [&](const Tensor& x, const Tensor& y) { return adam.Minimize([&] { return MseLoss(net(x), y); }); };
  const Tensor x = RandomNormal({32, 8}, rng);
  const Tensor y = RandomNormal({32, 4}, rng);
  Time(state, [&] { return Compile(step)(x, y); });
}
BENCHMARK(CompilePolicy)->Name("compile/policy")->Unit(benchmark::kMicrosecond);

// The gradient through a recurrence, which has products, chains to fuse and values that live long.
void CompileLongGraph(benchmark::State& state) {
  constexpr int64_t kNodesPerStep = 11;
  const auto f = Grad([&](const Tensor& w) {
    Tensor h = w;
    for (int64_t i = 0; i < state.range(0) / kNodesPerStep; ++i) h = Tanh(MatMul(h, w) + h);
    return Sum(h);
  });
  const Tensor w = Full({4, 4}, 0.1);
  const auto nodes = static_cast<double>(TraceGraph(f, w)->nodes.size());
  Time(state, [&] { return Compile(f)(w); });
  state.counters["nodes"] = nodes;
  state.counters["s/node"] = {nodes, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}
BENCHMARK(CompileLongGraph)->Name("compile/nodes")->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);

enum class Run { kEager, kCompiled, kMapped };

// 64 layers of width 32 on 4,096 examples, in 8 blocks.
void DeepGradient(benchmark::State& state, Run run) {
  CpuContext cpu;
  const ContextScope scope(cpu);
  Generator rng(0);
  std::vector<nn::Sequential> blocks(8);
  std::vector<Variable> parameters;
  for (nn::Sequential& block : blocks) {
    for (int i = 0; i < 8; ++i) block.layers.insert(block.layers.end(), {nn::Linear(32, 32, rng), Tanh});
    for (const Variable& parameter : nn::Parameters(block)) parameters.push_back(parameter);
  }
  const auto net = [&](Tensor x) {
    for (const nn::Sequential& block : blocks) x = state.range(0) != 0 ? Checkpoint(block)(x) : block(x);
    return Sum(x);
  };
  const auto gradient =
      Grad([&](const Tensor& x) { return run == Run::kMapped ? Sum(Vmap(net)(x)) : net(x); }, parameters);
  const Tensor x = RandomNormal({4096, 32}, rng);
  cpu.ResetPeakMemory();
  run == Run::kCompiled ? Time(state, Compile(gradient), x) : Time(state, gradient, x);
  state.counters["peak_bytes"] = static_cast<double>(cpu.memory().peak_bytes);
}

void OffAndOn(benchmark::internal::Benchmark* entry) {
  entry->ArgName("on")->DenseRange(0, 1)->Unit(benchmark::kMillisecond);
}
BENCHMARK_CAPTURE(DeepGradient, eager, Run::kEager)->Name("checkpoint/eager")->Apply(OffAndOn);
BENCHMARK_CAPTURE(DeepGradient, compiled, Run::kCompiled)->Name("checkpoint/compiled")->Apply(OffAndOn);
BENCHMARK_CAPTURE(DeepGradient, mapped, Run::kMapped)->Name("checkpoint/vmap")->Apply(OffAndOn);

}  // namespace
}  // namespace spool::bench
