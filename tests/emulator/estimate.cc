// Estimates the large workloads on an H100, with no GPU: the back end queues them as ever, and nothing is computed.
// Usage: spool_estimate [NAME...]. By default it takes the two training steps. It exits 1 if one is over its budget.
#include <spool/abstract/placement.h>
#include <spool/devices/cuda.h>

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cxxabi.h>
#include <map>

#include "bench/large/workloads.h"
#include "tests/emulator/emulator.h"

namespace spool::emulator {
namespace {

// For an H100 80GB. Only the first is measured.
constexpr struct {
  double library_bytes = 3.0e12;
  double kernel_bytes = 2.6e12;
  double product_flops = 600e12;
  double fused_flops = 350e12;
  double plain_flops = 45e12;
  double launch_in_graph = 1.5e-6;
  double launch_from_host = 4e-6;
} kRates;

struct Budget {
  const char* name;
  int launches;
  double kernel_bytes;
  double memory;
};
constexpr Budget kBudgets[] = {{"gpt2/compiled", 450, 20e9, 11e9}, {"resnet50/compiled", 700, 35e9, 7e9}};

struct Tally {
  void Add(const Work& work) {
    const bool own = work.kind == Work::Kind::kKernel;
    const auto bytes = static_cast<double>(work.bytes);
    const double rate = work.kind == Work::Kind::kProduct        ? kRates.product_flops
                        : work.kind == Work::Kind::kFusedProduct ? kRates.fused_flops
                                                                 : kRates.plain_flops;
    ++launches;
    (own ? kernel_bytes : library_bytes) += bytes;
    flops += work.flops;
    seconds += std::max(bytes / (own ? kRates.kernel_bytes : kRates.library_bytes), work.flops / rate) +
               (work.in_graph ? kRates.launch_in_graph : kRates.launch_from_host);
  }

  void Print(const std::string& name) const {
    absl::PrintF("  %-16s %8d %12.2f %14.2f %8.2f %8.2f\n", name, launches, kernel_bytes / 1e9, library_bytes / 1e9,
                 flops / 1e12, seconds * 1e3);
  }

  int launches = 0;
  double kernel_bytes = 0;
  double library_bytes = 0;
  double flops = 0;
  double seconds = 0;
};

// A kernel is known by the type of its parameters.
std::string NameOf(const Work& work) {
  if (work.kind != Work::Kind::kKernel) return work.name;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(work.name.c_str(), nullptr, nullptr, nullptr), std::free);
  const std::string_view type = demangled.get();
  const size_t start = type.rfind(':') + 1;
  return std::string(type.substr(start, type.rfind("Params") - start));
}

bool Estimate(const bench::LargeWorkload& workload) {
  constexpr int kWarmingCalls = 4;
  CudaContext& gpu = **CudaContext::Open(0);
  const bench::LargeWorkload::Run run = workload.make();
  gpu.ReleaseCachedMemory();
  gpu.ResetPeakMemory();
  std::vector<Work> log;
  absl::Status status;
  for (int call = 0; call <= kWarmingCalls; ++call) {
    status.Update(gpu.Wait());
    settings().log = call == kWarmingCalls ? &log : nullptr;
    status.Update(run().status());
  }
  status.Update(gpu.Wait());
  settings().log = nullptr;

  std::map<std::string, Tally> parts;
  Tally all;
  for (const Work& work : log) {
    parts[NameOf(work)].Add(work);
    all.Add(work);
  }
  absl::PrintF("%-18s %8s %12s %14s %8s %8s\n", workload.name, "launches", "kernels' GB", "libraries' GB", "TFLOP",
               "ms");
  for (const auto& [name, part] : parts) part.Print(name);
  all.Print("all");
  const MemoryStats memory = gpu.memory();
  const auto peak = static_cast<double>(memory.peak_bytes);
  absl::PrintF("  %d launches from the host; a peak of %.2f GB over all calls, and %.2f GB held from the driver\n",
               std::ranges::count(log, false, &Work::in_graph), peak / 1e9,
               static_cast<double>(memory.live_bytes + memory.cached_bytes) / 1e9);
  if (!status.ok()) absl::PrintF("  failed: %s\n", status.message());

  const Budget* budget = std::ranges::find(kBudgets, workload.name, &Budget::name);
  if (budget == std::end(kBudgets)) return status.ok();
  const bool met =
      all.launches <= budget->launches && all.kernel_bytes <= budget->kernel_bytes && peak <= budget->memory;
  absl::PrintF("  %s its budget of %d launches, %.0f GB in kernels and %.0f GB of memory\n", met ? "within" : "OVER",
               budget->launches, budget->kernel_bytes / 1e9, budget->memory / 1e9);
  return met && status.ok();
}

}  // namespace
}  // namespace spool::emulator

int main(int argc, char** argv) {
  spool::emulator::settings() = {.executes = false, .memory_bytes = int64_t{60} << 30};
  const spool::DeviceScope scope(*spool::EnableCuda());
  std::vector<std::string> names(argv + 1, argv + argc);
  if (names.empty()) names = {"gpt2/compiled", "resnet50/compiled"};
  const std::vector<spool::bench::LargeWorkload> workloads = spool::bench::LargeWorkloads();
  absl::PrintF("An estimate, at assumed rates. A library's call counts as one launch.\n");
  bool met = true;
  for (const std::string& name : names) {
    const auto workload = std::ranges::find(workloads, name, &spool::bench::LargeWorkload::name);
    if (workload == workloads.end())
      absl::FPrintF(stderr, "There is no workload \"%s\" in bench/large/workloads.cc.\n", name);
    met &= workload != workloads.end() && spool::emulator::Estimate(*workload);
  }
  return met ? 0 : 1;
}
