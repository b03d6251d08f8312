#include <spool/abstract/tensors/convert.h>
#include <spool/backends/cpu/processor.h>
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ops/op_list.h>

#include <algorithm>
#include <cstring>

namespace spool::internal {

void SimdKernels::Convert(DType from, const void* source, DType to, void* destination, int64_t count) const {
  if (const ConvertLoop loop = converts[static_cast<int>(from)][static_cast<int>(to)])
    return loop(source, destination, count);
  if (from == to) return void(std::memmove(destination, source, count * SizeOf(to)));
  if (!(IsHalf(from) || IsHalf(to)) || from == DType::kF32 || to == DType::kF32) {
    return ConvertElements(from, source, to, destination, count);
  }
  // Halves always go through f32.
  float wide[256];
  for (int64_t done = 0; done < count; done += std::ssize(wide)) {
    const int64_t length = std::min<int64_t>(std::ssize(wide), count - done);
    Convert(from, static_cast<const char*>(source) + done * SizeOf(from), DType::kF32, wide, length);
    Convert(DType::kF32, wide, to, static_cast<char*>(destination) + done * SizeOf(to), length);
  }
}

SimdKernels BestSimdKernels(InstructionSet widest) {
  const ProcessorFeatures features = ProcessorFeatures::OfThisMachine();
  const InstructionSet set = std::min(widest, features.widest());
  SimdKernels kernels = {};
  kernels.set = set;
  AddIntegerLoops(InstructionSet::kBaseline, kernels);
  for (const auto add : {AddFloatLoops, AddIntegerLoops, AddLinalgLoops, AddProductLoops, AddRowLoops})
    add(set, kernels);
  kernels.f32.add = kernels.Elementwise(ops::kAdd, DType::kF32);
  kernels.f64.add = kernels.Elementwise(ops::kAdd, DType::kF64);
  if (!features.avx512_bf16) kernels.halves.multiply_pairs = nullptr;
  return kernels;
}

}  // namespace spool::internal
