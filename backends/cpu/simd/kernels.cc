#include <spool/backends/cpu/simd/kernels.h>

namespace spool::internal {

SimdKernels BestSimdKernels() {
  SimdKernels kernels = {};
  for (const auto add : {AddFloatLoops, AddIntegerLoops, AddFolds, AddGemm, AddPatchRuns, AddStream, AddSoftmax,
                         AddNormalize, AddAdam}) {
    add(kernels);
  }
  return kernels;
}

}  // namespace spool::internal
