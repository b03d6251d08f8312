// What the transforms cost, on the net of the `policy` workload. Read each pair as a ratio.
#include <spool/spool.h>

#include <benchmark/benchmark.h>

#include <vector>

#include "models.h"
#include "timing.h"

namespace spool::bench {
namespace {

void PerExampleGradients(benchmark::State& state, bool batched) {
  constexpr int64_t kExamples = 256;
  Generator rng(0);
  const nn::Sequential net = PolicyNet(rng);
  const Tensor xs = RandomNormal({kExamples, 8}, rng);
  const Tensor ys = RandomNormal({kExamples, 4}, rng);
  const auto gradient = Grad([&](const Tensor& x, const Tensor& y) { return MseLoss(net(x), y); }, nn::Parameters(net));
  if (batched) return Time(state, Vmap(gradient), xs, ys);
  // The loop keeps its results as they come, and is spared stacking them.
  Time(state, [&] {
    std::vector<std::vector<Tensor>> gradients;
    gradients.reserve(kExamples);
    for (int64_t i = 0; i < kExamples; ++i) gradients.push_back(gradient(Select(xs, 0, i), Select(ys, 0, i)));
    return gradients;
  });
}
BENCHMARK_CAPTURE(PerExampleGradients, loop, false)->Name("per_example/loop")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(PerExampleGradients, vmap, true)->Name("per_example/vmap")->Unit(benchmark::kMicrosecond);

enum class Along { kNothing, kInput, kParameters };

void ForwardPass(benchmark::State& state, Along along) {
  Generator rng(0);
  const nn::Sequential net = PolicyNet(rng);
  const Tensor x = RandomNormal({32, 8}, rng);
  if (along == Along::kNothing) return Time(state, net, x);
  if (along == Along::kInput) return Time(state, [&] { return Jvp(net, x, x); });
  const std::vector<Variable> parameters = nn::Parameters(net);
  const std::vector<Tensor> values = nn::ParameterValues(net);
  const auto of_values = [&](const std::vector<Tensor>& given) {
    return WithValues(parameters, given, [&] { return net(x); });
  };
  Time(state, [&] { return Jvp(of_values, values, values); });
}
BENCHMARK_CAPTURE(ForwardPass, plain, Along::kNothing)->Name("jvp/forward_pass")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(ForwardPass, input, Along::kInput)->Name("jvp/along_input")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(ForwardPass, weights, Along::kParameters)
    ->Name("jvp/along_parameters")
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace spool::bench
