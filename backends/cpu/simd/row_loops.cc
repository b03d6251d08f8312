// Compiles the inner loops that go along rows and planes, once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/row_loops.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/adam-inl.h>
#include <spool/backends/cpu/simd/columns-inl.h>
#include <spool/backends/cpu/simd/convert-inl.h>
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/folds-inl.h>
#include <spool/backends/cpu/simd/normalize-inl.h>
#include <spool/backends/cpu/simd/planes-inl.h>
#include <spool/backends/cpu/simd/random-inl.h>
#include <spool/backends/cpu/simd/softmax-inl.h>
#include <spool/backends/cpu/simd/stream-inl.h>

namespace spool::internal::HWY_NAMESPACE {
namespace {

void Install(SimdKernels& kernels) {
  InstallFolds(kernels);
  InstallSoftmax(kernels);
  InstallNormalize(kernels);
  InstallColumns(kernels);
  InstallConversions(kernels);
  InstallRandom(kernels);
  InstallAdam(kernels);
  InstallStream(kernels);
  InstallPlanes(kernels);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddRowLoops, SimdKernels)

}  // namespace spool::internal
#endif
