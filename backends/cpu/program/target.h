// The CPU as a target of the compiler. Its programs call the kernels with no dispatch.
#pragma once

#include <spool/ir/target.h>

namespace spool::internal {

// A program of this target runs in any CpuContext.
const Target& CpuTarget();

}  // namespace spool::internal
