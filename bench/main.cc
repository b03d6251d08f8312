#include <benchmark/benchmark.h>

#include <iostream>

#include "../examples/open_device.h"

int main(int argc, char** argv) {
  constexpr std::string_view kFlag = "--device=";
  benchmark::Initialize(&argc, argv);
  const bool placed = argc == 2 && std::string_view(argv[1]).starts_with(kFlag);
  if (!placed && benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const absl::StatusOr<spool::Device> device = placed ? OpenDevice(argv[1] + kFlag.size()) : spool::Device();
  if (!device.ok()) {
    std::cerr << device.status().message() << '\n';
    return 1;
  }
  const spool::DeviceScope scope(*device);
  benchmark::RunSpecifiedBenchmarks();
}
