// Turns a kernel description into the register program that the CPU runs.
#pragma once

#include <spool/backends/cpu/loops/fused_loop.h>
#include <spool/ir/kernel_description.h>

namespace spool::internal {

// For a kernel that reduces, the loop computes that reduction's input.
FusedLoop LowerLoop(KernelDescription kernel);

}  // namespace spool::internal
