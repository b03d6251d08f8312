// Times the large workloads on cuda:0.
#include <spool/abstract/placement.h>
#include <spool/devices/cuda.h>

#include <benchmark/benchmark.h>

#include <iostream>

#include "bench/large/workloads.h"

namespace {

void Time(benchmark::State& state, spool::CudaContext& gpu, const spool::bench::LargeWorkload& workload) {
  constexpr int kCalls = 5;
  const spool::bench::LargeWorkload::Run run = workload.make();
  spool::Tensor result;
  const auto round = [&] {
    for (int i = 0; i < kCalls; ++i) result = run();
    gpu.Wait().IgnoreError();
  };
  gpu.ResetPeakMemory();
  round();
  while (state.KeepRunningBatch(kCalls)) round();
  if (!result.ok()) state.SkipWithError(result.status().ToString().c_str());
  state.counters["peak_MB"] = 1e-6 * static_cast<double>(gpu.memory().peak_bytes);
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (const absl::Status enabled = spool::EnableCuda().status(); !enabled.ok()) {
    std::cerr << enabled.message() << '\n';
    return 1;
  }
  const spool::DeviceScope scope("cuda:0");
  for (const spool::bench::LargeWorkload& workload : spool::bench::LargeWorkloads()) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it.
    benchmark::RegisterBenchmark(workload.name.c_str(),
                                 [=](benchmark::State& state) { Time(state, **spool::CudaContext::Open(0), workload); })
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}
