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
  for ([[maybe_unused]] auto iteration : state) result = step(data...);
  ForEachTensor(result, [&](const Tensor& tensor) {
    if (!tensor.ok()) state.SkipWithError(std::string(tensor.status().message()).c_str());
  });
}

}  // namespace spool::bench
