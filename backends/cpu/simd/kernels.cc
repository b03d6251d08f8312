#include <spool/backends/cpu/processor.h>
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal {

SimdKernels BestSimdKernels(InstructionSet widest) {
  const InstructionSet set = std::min(widest, ProcessorFeatures::OfThisMachine().widest());
  SimdKernels kernels = {};
  for (const auto add : {AddFloatLoops, AddIntegerLoops, AddProductLoops, AddRowLoops}) add(set, kernels);
  kernels.f32.add = kernels.Elementwise(ops::kAdd, DType::kF32);
  kernels.f64.add = kernels.Elementwise(ops::kAdd, DType::kF64);
  return kernels;
}

}  // namespace spool::internal
