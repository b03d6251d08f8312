// The CPU as a target of the compiler. Its programs call the kernels with no dispatch.
#pragma once

#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ir/target.h>

namespace spool::internal {

// A program of this target runs in any CpuContext whose vectors are as wide, since it may keep weights in panels.
const Target& CpuTarget(const SimdKernels& simd);

}  // namespace spool::internal
