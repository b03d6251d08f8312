// Runs a grid of CUDA threads as fibers, one block after another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <typeinfo>

#include "tests/emulator/traffic.h"

namespace spool::emulator {

struct Index {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;
};

// Of the thread that is running.
struct Place {
  Index thread;
  Index block;
  Index threads;
  Index blocks;
};
extern Place place;

void Barrier();
uint64_t Shuffle(unsigned mask, uint64_t bits, int lane_bits);
void* SharedMemory();

// What cudaLaunchKernel takes. A kernel has one parameter, which it takes by reference.
struct KernelEntry {
  void (*run)(const KernelEntry& entry, const void* params);
  void (*kernel)();
  size_t param_bytes;
  const char* name;
  int64_t (*traffic)(const void* entry, const void* params);
};
// The one entry for that kernel.
const KernelEntry* Intern(const KernelEntry& entry);

template <class Params>
const KernelEntry* Register(void (*kernel)(const Params&)) {
  const auto run = [](const KernelEntry& entry, const void* params) {
    reinterpret_cast<void (*)(const Params&)>(entry.kernel)(*static_cast<const Params*>(params));
  };
  const auto traffic = [](const void* entry, const void* params) {
    return Traffic(entry, *static_cast<const Params*>(params));
  };
  return Intern({run, reinterpret_cast<void (*)()>(kernel), sizeof(Params), typeid(Params).name(), traffic});
}

// Each warp runs on alone to its next barrier. The order of the blocks, of their warps, and of a warp's threads is
// reversed from one grid to the next, and shared memory starts as NaN, so that code which counts on any of them fails.
void RunGrid(const KernelEntry& entry, const void* params, Index blocks, Index threads, size_t shared_bytes);

}  // namespace spool::emulator
