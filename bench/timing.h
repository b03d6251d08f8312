// Times a step in a Google Benchmark loop.
#pragma once

#include <spool/spool.h>

#include <benchmark/benchmark.h>

#include <string>

namespace spool::bench {

// One iteration is step(data...). A step whose result carries an error fails the benchmark.
template <class Step, class... Data>
void Time(benchmark::State& state, const Step& step, const Data&... data) {
  auto result = step(data...);
  // A GPU only queues its work.
  auto* device = cast<DeviceContext>(CurrentContext().FindDevice(CurrentContext().DefaultDevice()));
  const auto wait = [&] {
    if (!device->Wait().ok()) state.SkipWithError("the device failed");
  };
  // There, a compiled step is fused and recorded in its next few calls.
  for (int call = 0; call < 4 && device->device() != Device::Cpu(); ++call) result = step(data...);
  wait();
  auto left = state.max_iterations;
  for ([[maybe_unused]] auto iteration : state) {
    result = step(data...);
    if (--left == 0) wait();
  }
  ForEachTensor(result, [&](const Tensor& tensor) {
    if (!tensor.ok()) state.SkipWithError(std::string(tensor.status().message()).c_str());
  });
}

}  // namespace spool::bench
