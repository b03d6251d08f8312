// Runs a LiftedFunction on a batch, with each example on its own path.
#pragma once

#include <spool/backends/cpu/kernel.h>

namespace spool::internal {

absl::Status LiftedKernel(const CpuKernelCall& call);

}  // namespace spool::internal
