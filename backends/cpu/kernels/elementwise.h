// What the CPU back end knows about the built-in elementwise ops.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/backends/cpu/kernel.h>
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ops/elementwise.h>

namespace spool::internal {

// Whether a built-in elementwise op is arithmetic: it has one or two inputs, and they and the result share a dtype.
inline bool KeepsDType(const OpDef& def) {
#define SPOOL_KEEPS_DTYPE(Name, arity, domain, form) Form::form == Form::kArithmetic,
  static constexpr bool kKeeps[] = {SPOOL_ELEMENTWISE_OPS(SPOOL_KEEPS_DTYPE)};
#undef SPOOL_KEEPS_DTYPE
  return kKeeps[def.id - kNumCoreOps];
}

// The loop for the unary op that the `activation` of a fused product names. Null if there is none.
ElementwiseLoop ActivationOf(const CpuKernelCall& call);

}  // namespace spool::internal
