// The controls of the CUDA emulator, which stands in for the runtime, NVIDIA's libraries and the running of kernels.
//
// Work on a stream runs only when the host waits for it, and only that work can touch device memory. Breaking a rule
// that a GPU would punish at random is an error that stays, as an illegal address does.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spool::emulator {

// One launch, or one call of a library.
struct Work {
  // Products on tensor cores, attention or convolution on them, and either without them.
  enum class Kind : uint8_t { kKernel, kProduct, kFusedProduct, kPlainProduct, kOtherLibrary };

  Kind kind;
  std::string name;
  // Each array that it reads or writes counts once.
  int64_t bytes;
  double flops = 0;
  bool in_graph = false;
};

struct Settings {
  // If not, kernels and libraries are queued and logged as ever, but compute nothing.
  bool executes = true;
  std::vector<Work>* log = nullptr;
  // If not, the build has no code for the GPUs.
  bool has_kernel_images = true;
  // If so, the libraries' doubles take no call.
  bool libraries_refuse = false;
  bool has_driver = true;
  int gpus = 2;
  // For each of them.
  int64_t memory_bytes = int64_t{4} << 30;
  // The launch that is this many from now is refused. Never, if negative.
  int launches_until_failure = -1;
  bool nvrtc_works = true;
  // If not, its collectives never finish.
  bool nccl_delivers = true;
};
Settings& settings();

struct Counters {
  // Those that the host made, and so not those in a graph.
  int64_t launches = 0;
  int64_t products = 0;
  int64_t library_calls = 0;
  int64_t graph_launches = 0;
  int64_t captures = 0;
  int64_t compilations = 0;
  int64_t allocations = 0;
  int64_t waits = 0;
  // By NCCL.
  int64_t collectives = 0;
  int64_t aborts = 0;
  int64_t finalisations = 0;
};
Counters& counters();

// Whether the process has a context on that GPU.
bool HasContext(int gpu);

// Gives the rule that was broken, if any, and lets the GPUs work again.
std::string TakeViolation();

}  // namespace spool::emulator
