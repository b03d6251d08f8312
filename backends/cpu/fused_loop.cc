#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/fused_loop.h>
#include <spool/backends/cpu/kernels/elementwise.h>

#include <algorithm>

namespace spool::internal {

FusedRunner::FusedRunner(const FusedLoop& loop, const CpuKernelCall& call, const Axes& order)
    : loop_(loop), call_(call), slots_(loop.num_slots) {
  const bool in_order = std::is_sorted(order.begin(), order.end());
  for (int i = 0; i < loop.num_inputs; ++i) {
    const StridedHandle& input = call.input(i);
    if (in_order && input.dense() && input.size() == loop.shape.Product()) continue;
    gathered_.push_back({i,
                         {input.data(), input.dtype(), loop.shape.Permuted(order),
                          BroadcastStrides(input, loop.shape).Permuted(order)}});
  }

  // The registers should stay in the first-level cache, unless tiles get too short to pay for a call.
  constexpr int64_t kRegisterFileBytes = 16 << 10;
  constexpr int64_t kLine = 64;
  const int first_register = loop.num_inputs + static_cast<int>(loop.outputs.size());
  const int64_t tiles = std::ssize(gathered_) + loop.num_slots - first_register;
  const int64_t fitting = kRegisterFileBytes / loop.element_bytes / std::max<int64_t>(tiles, 1);
  const int64_t wanted = std::clamp<int64_t>(loop.shape.Product(), 1, std::clamp<int64_t>(fitting, 128, kTile));
  const int64_t per_line = kLine / loop.element_bytes;
  tile_ = (wanted + per_line - 1) / per_line * per_line;
  scratch_bytes_ = tiles * RegisterBytes();
  scratch_ = PoolAllocator<char>().allocate(scratch_bytes_);
  for (int slot = first_register; slot < loop.num_slots; ++slot) {
    slots_[slot] = scratch_ + (std::ssize(gathered_) + slot - first_register) * RegisterBytes();
  }
}

FusedRunner::~FusedRunner() { PoolAllocator<char>().deallocate(scratch_, scratch_bytes_); }

void FusedRunner::Run(int64_t position, int64_t count, void* const* destinations) {
  const SimdKernels& simd = call_.device().simd();
  const void** const slots = slots_.data();
  for (int64_t done = 0; done < count;) {
    const int64_t start = position + done;
    int64_t length = std::min(tile_, count - done);
    for (const Gathered& input : gathered_) length = input.reader.Reach(start, length);
    auto next = gathered_.begin();
    for (int i = 0; i < loop_.num_inputs; ++i) {
      if (next != gathered_.end() && next->input == i) {
        slots[i] = next->reader.Read(start, length, scratch_ + (next - gathered_.begin()) * RegisterBytes());
        ++next;
      } else {
        slots[i] = call_.in<char>(i) + start * SizeOf(call_.input(i).dtype());
      }
    }
    for (size_t i = 0; i < loop_.outputs.size(); ++i) {
      slots[loop_.num_inputs + i] = static_cast<char*>(destinations[i]) + done * SizeOf(loop_.outputs[i]);
    }
    for (const FusedLoop::Instruction& step : loop_.code) {
      const void* const operands[] = {slots[step.operands[0]], slots[step.operands[1]], slots[step.operands[2]]};
      simd.Elementwise(*step.op, step.dtype)(length, const_cast<void*>(slots[step.result]), operands);
    }
    done += length;
  }
}

void RunFusedLoop(const FusedLoop& loop, const CpuKernelCall& call) {
  call.device().ParallelFor(loop.shape.Product(), std::ssize(loop.code), [&](int64_t begin, int64_t end) {
    SmallVector<void*, 8> destinations;
    for (int i = 0; i < std::ssize(loop.outputs); ++i) {
      destinations.emplace_back(call.out<char>(i) + begin * SizeOf(loop.outputs[i]));
    }
    FusedRunner(loop, call, Axes::Iota(loop.shape.size())).Run(begin, end - begin, destinations.data());
  });
}

}  // namespace spool::internal
