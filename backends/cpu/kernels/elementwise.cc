// Feeds an elementwise op's dense loop with tiles of its broadcast and strided inputs.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/ops/attributes.h>

namespace spool::internal {

ElementwiseLoop ActivationOf(const CpuKernelCall& call) {
  const std::string& name = call.attr(attr::kActivation);
  const OpDef* op = name.empty() ? nullptr : ops::Find(name);
  return op != nullptr ? call.device().simd().Elementwise(*op, call.output().dtype()) : nullptr;
}

absl::Status ElementwiseKernel(const CpuKernelCall& call) {
  constexpr int kMaxInputs = 3;
  const int count = call.num_inputs();
  const StridedHandle& result = call.output();
  const ElementwiseLoop loop = call.device().simd().Elementwise(call.def(), call.input(count - 1).dtype());
  call.device().ParallelFor(result.size(), 1, [&](int64_t begin, int64_t end) {
    StridedReader readers[kMaxInputs];
    TileBuffer buffers[kMaxInputs];
    for (int i = 0; i < count; ++i) {
      const StridedHandle& input = call.input(i);
      readers[i] = StridedReader(input.data(), input.dtype(), result.shape(), BroadcastStrides(input, result.shape()));
    }
    for (int64_t position = begin; position < end;) {
      int64_t length = std::min(kTile, end - position);
      for (int i = 0; i < count; ++i) length = readers[i].Reach(position, length);
      const void* inputs[kMaxInputs];
      for (int i = 0; i < count; ++i) inputs[i] = readers[i].Read(position, length, &buffers[i]);
      loop(length, call.out<char>() + position * SizeOf(result.dtype()), inputs);
      position += length;
    }
  });
  return absl::OkStatus();
}

}  // namespace spool::internal
