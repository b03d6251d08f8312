// Moves runs of elements between an image and the patch matrix of a convolution.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spool/backends/cpu/simd/patch_runs.cc"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each instruction set.
#include <spool/backends/cpu/simd/dispatch.h>
#include <spool/backends/cpu/simd/pack-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

template <class T>
void GatherRuns(absl::Span<const PatchRun> runs, int64_t stride, const T* image, T* patches) {
  using V = Pack<T>;
  for (const PatchRun run : runs) {
    const T* from = image + run.image;
    T* to = patches + run.patch;
    if (stride == 1) {
      for (int64_t i = 0; i < run.count; i += V::kLanes) V::Load(from + i, run.count - i).Store(to + i, run.count - i);
    } else {
      for (int64_t i = 0; i < run.count; ++i) to[i] = from[i * stride];
    }
  }
}

template <class T>
void ScatterRuns(absl::Span<const PatchRun> runs, int64_t stride, const T* patches, T* image) {
  using V = Pack<T>;
  for (const PatchRun run : runs) {
    const T* from = patches + run.patch;
    T* to = image + run.image;
    if (stride == 1) {
      for (int64_t i = 0; i < run.count; i += V::kLanes) {
        (V::Load(to + i, run.count - i) + V::Load(from + i, run.count - i)).Store(to + i, run.count - i);
      }
    } else {
      for (int64_t i = 0; i < run.count; ++i) to[i * stride] += from[i];
    }
  }
}

void Install(SimdKernels& kernels) {
  kernels.f32.gather_runs = GatherRuns<float>;
  kernels.f64.gather_runs = GatherRuns<double>;
  kernels.f32.scatter_runs = ScatterRuns<float>;
  kernels.f64.scatter_runs = ScatterRuns<double>;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spool::internal {

SPOOL_DISPATCH(AddPatchRuns)

}  // namespace spool::internal
#endif
