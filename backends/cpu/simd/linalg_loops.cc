// Compiles the inner loops of the factorisations and of the register machine, once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/linalg_loops.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/registers-inl.h>
#include <spool/backends/cpu/simd/row_operations-inl.h>
#include <spool/backends/cpu/simd/small_matrices-inl.h>

namespace spool::internal::HWY_NAMESPACE {
namespace {

void Install(SimdKernels& kernels) {
  InstallRowOperations(kernels);
  InstallSmallMatrices(kernels);
  kernels.lanes = RunLanes;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddLinalgLoops, SimdKernels)

}  // namespace spool::internal
#endif
