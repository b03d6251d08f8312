// The flags are Google Benchmark's, and one of --device=NAME and --avx2, which keeps the CPU from using AVX-512.
#include <benchmark/benchmark.h>

#include <iostream>

#include "../examples/open_device.h"

int main(int argc, char** argv) {
  constexpr std::string_view kFlag = "--device=";
  benchmark::Initialize(&argc, argv);
  const std::string_view flag = argc == 2 ? argv[1] : "";
  if (flag == "--avx2") {
    spool::CpuContext cpu({.widest = spool::InstructionSet::kAvx2});
    const spool::ContextScope scope(cpu);
    benchmark::RunSpecifiedBenchmarks();
    return 0;
  }
  const bool placed = flag.starts_with(kFlag);
  if (!placed && benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const absl::StatusOr<spool::Device> device = placed ? OpenDevice(argv[1] + kFlag.size()) : spool::Device();
  if (!device.ok()) {
    std::cerr << device.status().message() << '\n';
    return 1;
  }
  const spool::DeviceScope scope(*device);
  benchmark::RunSpecifiedBenchmarks();
}
