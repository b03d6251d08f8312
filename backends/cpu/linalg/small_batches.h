// Factorisations of small matrices, a vector's worth at a time.
#pragma once

#include <spool/backends/cpu/kernel.h>

namespace spool::internal {

// It depends on the sizes of one matrix alone, so that a result does not depend on the batch that it is in.
bool HasSmallMatrices(const CpuKernelCall& call);

// Does the matrices of the call from `begin` to `end`, and calls `redo` in order for any that need more care, until
// that gives false. The inputs must be dense.
void FactoriseSmall(const CpuKernelCall& call, int64_t begin, int64_t end, absl::FunctionRef<bool(int64_t)> redo);

}  // namespace spool::internal
