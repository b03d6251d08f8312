// Compiles the inner loops of matrix products and convolutions, once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/product_loops.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/gemm-inl.h>
#include <spool/backends/cpu/simd/half_gemm-inl.h>
#include <spool/backends/cpu/simd/sparse_gemm-inl.h>
#include <spool/backends/cpu/simd/thin_gemm-inl.h>
#include <spool/backends/cpu/simd/transpose-inl.h>
#include <spool/backends/cpu/simd/winograd-inl.h>

namespace spool::internal::HWY_NAMESPACE {
namespace {

void Install(SimdKernels& kernels) {
  InstallGemm(kernels);
  InstallThinGemm(kernels);
  InstallHalfGemm(kernels);
  InstallSparseGemm(kernels);
  InstallWinograd(kernels);
  InstallTranspose(kernels);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddProductLoops, SimdKernels)

}  // namespace spool::internal
#endif
