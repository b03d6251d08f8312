// The kernels that write variables only if nothing that the values came from has failed.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::cuda {

// How many checks can be waiting for the host to look at them.
inline constexpr int kMostChecks = 256;

// One thread writes whether the chosen faults are all clear.
struct GuardParams {
  const Fault* faults;
  uint32_t chosen[kMostChecks / 32];
  bool* clear;
};

Kernel<GuardParams> GuardKernel();

// One thread reports the fault of a recording as that of this run of it, and clears it for the next.
struct RelayParams {
  Fault* from;
  Check to;
};

Kernel<RelayParams> RelayKernel();

// What follows from Adam's step count.
struct AdamScales {
  double step_size;
  double unbias;
};

struct AdamSettings {
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  // Null if nothing can have failed.
  const bool* clear;
  AdamScales* scales;
};

// One thread counts the step and writes the scales.
struct AdamCountParams {
  AdamSettings settings;
  View learning_rate;
  View earlier_steps;
  int64_t* steps;
};

Kernel<AdamCountParams> AdamCountKernel();

// Updates several dense parameters of one dtype in place. Block y of the grid works on entry y.
struct AdamParams {
  static constexpr int kMostEntries = 64;

  AdamSettings settings;
  struct Entry {
    int64_t count;
    void* parameter;
    void* mean;
    void* mean_square;
    const void* gradient;
  } entries[kMostEntries];
};

Kernel<AdamParams> AdamKernel(DType dtype);

}  // namespace spool::cuda
