// The kernels that write variables only if nothing that the values came from has failed.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>
#include <spool/ops/network/update.h>

namespace spool::internal::cuda {

// Shows that the GPU can run this build's kernels.
struct NoParams {};
Kernel<NoParams> EmptyKernel();

// How many checks can be waiting for the host to look at them.
inline constexpr int kMaxChecks = 256;

// One thread writes whether the chosen faults are all clear.
struct GuardParams {
  const Fault* faults;
  uint32_t chosen[kMaxChecks / 32];
  // Either may be null. A recording's fault gets a negative site if they are not, which is no error of its own.
  bool* clear;
  Fault* held_back;
};

Kernel<GuardParams> GuardKernel();

// One thread reports the fault of a recording as that of this run of it, and clears it for the next.
struct RelayParams {
  Fault* from;
  Check to;
};

Kernel<RelayParams> RelayKernel();

// Updates several dense parameters of one dtype in place, with two launches.
struct AdamParams {
  static constexpr int kFactorBytes = 72;

  AdamCoefficients shared;
  bool decoupled;
  View learning_rate;
  View proceed;
  // Null if nothing can have failed.
  const bool* clear;
  // kFactorBytes for each entry.
  void* factors;
  struct Entry {
    int64_t count;
    void* parameter;
    void* mean;
    void* mean_square;
    int64_t* steps;
    const void* gradient;
    const double* settings;
    // Null if there is none.
    float* master;
    // Its element of `proceed`.
    int64_t condition;
  };
  Batch<Entry, 42> batch;
};

// A thread writes the factors of each entry.
Kernel<AdamParams> AdamFactorsKernel(DType dtype);
// A chunk is a pack for each thread.
Kernel<AdamParams> AdamKernel(DType dtype);

}  // namespace spool::internal::cuda
