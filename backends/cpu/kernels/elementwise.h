// What the CPU back end knows about the built-in elementwise ops.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/backends/cpu/kernel.h>
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ops/elementwise.h>

namespace spool::internal {

// The loop for the unary op that the `activation` of a fused product names. Null if there is none.
ElementwiseLoop ActivationOf(const CpuKernelCall& call);

}  // namespace spool::internal
