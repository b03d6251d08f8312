#include <spool/backends/cpu/simd/kernels.h>

namespace spool::internal {

SimdKernels BestSimdKernels() {
  SimdKernels kernels = {};
  for (const auto add :
       {AddFloatLoops, AddIntegerLoops, AddFolds, AddGemm, AddPatchRuns, AddStream, AddSoftmax, AddAdam}) {
    add(kernels);
  }
  return kernels;
}

}  // namespace spool::internal
