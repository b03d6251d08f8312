#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal {
namespace {

// Each needs all that Highway lets the compiler use for it.
InstructionSet WidestOfThisMachine() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_cpu_init();
#define SPOOL_HAS(feature) (__builtin_cpu_supports(feature) != 0)
  if (!(SPOOL_HAS("sse4.2") && SPOOL_HAS("pclmul") && SPOOL_HAS("aes"))) return InstructionSet::kBaseline;
  if (!(SPOOL_HAS("avx2") && SPOOL_HAS("fma") && SPOOL_HAS("bmi") && SPOOL_HAS("bmi2"))) return InstructionSet::kSse4;
  const bool has_avx512 = SPOOL_HAS("avx512f") && SPOOL_HAS("avx512vl") && SPOOL_HAS("avx512dq") &&
                          SPOOL_HAS("avx512bw") && SPOOL_HAS("avx512cd");
#undef SPOOL_HAS
  return has_avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
#else
  return InstructionSet::kBaseline;
#endif
}

}  // namespace

SimdKernels BestSimdKernels(InstructionSet widest) {
  const InstructionSet set = std::min(widest, WidestOfThisMachine());
  SimdKernels kernels = {};
  for (const auto add : {AddFloatLoops, AddIntegerLoops, AddProductLoops, AddRowLoops}) add(set, kernels);
  kernels.f32.add = kernels.Elementwise(ops::kAdd, DType::kF32);
  kernels.f64.add = kernels.Elementwise(ops::kAdd, DType::kF64);
  return kernels;
}

}  // namespace spool::internal
