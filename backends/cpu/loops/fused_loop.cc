#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/layout.h>
#include <spool/backends/cpu/loops/fused_loop.h>
#include <spool/base/platform/intrinsics.h>

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>

namespace spool::internal {
namespace {

constexpr int64_t kLine = 64;
// The most elements in a vector, on any instruction set.
constexpr int64_t kLanes = 16;
// A shorter tile does not pay for the calls to the loops.
constexpr int64_t kShortestTile = 128;
// The registers in use should stay in the first-level cache.
constexpr int64_t kRegisterFileBytes = 16 << 10;
// A tensor with more elements than this is in the last cache at best, and operands of more bytes in all are not there.
constexpr int64_t kLargeSize = 1 << 17;
constexpr int64_t kUncachedBytes = 16 << 20;
// An output larger than this would be out of the cache again before it was read, so it need not enter it.
constexpr int64_t kStreamedBytes = 8 << 20;
// In vector operations for each line of the cache.
constexpr int64_t kShortChain = 12;

inline void RunInstruction(const SimdKernels& simd, const FusedLoop::Instruction& step, const void* const* slots,
                           int64_t count) {
  const auto writable = [slots](int32_t slot) { return const_cast<void*>(slots[slot]); };
  const void* const operands[] = {slots[step.operands[0]], slots[step.operands[1]], slots[step.operands[2]]};
  if (step.variant >= FusedLoop::Variant::kActivation) {
    const bool paired = step.variant == FusedLoop::Variant::kPaired;
    const auto [scaled, shifted, negated] = step.argument;
    simd.Activation(*step.op, paired, step.dtype)(
        count, writable(step.result), paired ? writable(step.second_result) : nullptr,
        {operands[0], scaled ? operands[1] : nullptr, shifted ? operands[2] : nullptr, negated});
  } else if (step.variant == FusedLoop::Variant::kCast) {
    simd.Convert(step.dtype, operands[0], step.result_dtype, writable(step.result), count);
  } else {
    const bool summed = step.variant == FusedLoop::Variant::kSummed;
    const ElementwiseLoop loop = summed ? simd.Summed(*step.op, step.dtype) : simd.Elementwise(*step.op, step.dtype);
    loop(count, writable(step.result), operands);
  }
}

// Reading back part of a vector that was just stored stalls, which a long chain on a few elements does at each step.
bool NeedsPadding(const FusedLoop& loop, int64_t size) {
  return size < kShortestTile && size % kLanes != 0 && loop.code.size() > 2 * (loop.num_inputs + loop.outputs.size());
}

// Setting up a runner would take as long as a small loop does, whose operands are all dense or single numbers.
bool TryAsOneTile(const FusedLoop& loop, const CpuKernelCall& call) {
  constexpr int kMostSlots = 128;
  const int64_t size = call.output().size();
  const bool padded = NeedsPadding(loop, size);
  const int64_t count = padded ? RoundedUp(size, kLanes) : size;
  const int64_t stride = RoundedUp(count * loop.element_bytes, kLine);
  const int first_register = loop.num_inputs + static_cast<int>(loop.outputs.size());
  const auto operand = [&](int i) -> const StridedHandle& {
    return i < loop.num_inputs ? call.input(i) : call.output(i - loop.num_inputs);
  };
  const auto needs_register = [&](int i) { return i >= first_register || padded || operand(i).size() != size; };
  int64_t in_use = loop.num_slots - first_register;
  for (int i = 0; i < first_register; ++i) {
    if (operand(i).size() != 1 && (!operand(i).dense() || operand(i).size() != size)) return false;
    in_use += needs_register(i) ? 1 : 0;
  }
  if (loop.num_slots > kMostSlots || stride * std::max<int64_t>(in_use, 1) > kRegisterFileBytes) return false;

  alignas(kLine) char registers[kRegisterFileBytes];
  const void* slots[kMostSlots];
  char* free = registers;
  for (int i = 0; i < loop.num_slots; ++i) {
    if (!needs_register(i)) {
      slots[i] = operand(i).data();
      continue;
    }
    if (i < loop.num_inputs) {
      const StridedHandle& input = call.input(i);
      CopyElements(SizeOf(input.dtype()), input.data(), 0, free, SizeOf(input.dtype()), count);
      if (input.size() > 1) std::memcpy(free, input.data(), size * SizeOf(input.dtype()));
    }
    slots[i] = std::exchange(free, free + stride);
  }
  for (const FusedLoop::Instruction& step : loop.code) RunInstruction(call.device().simd(), step, slots, count);
  for (int i = loop.num_inputs; padded && i < first_register; ++i)
    std::memcpy(operand(i).data(), slots[i], size * SizeOf(operand(i).dtype()));
  return true;
}

}  // namespace

FusedRunner::FusedRunner(const FusedLoop& loop, const CpuKernelCall& call, const Axes& order, bool only_read)
    : loop_(loop), call_(call), slots_(loop.num_slots) {
  const int64_t size = loop.shape.Product();
  const int first_register = loop.num_inputs + static_cast<int>(loop.outputs.size());
  padded_ = NeedsPadding(loop, size);
  // A long chain has the time to fetch its outputs' lines, and would only be held up by copying to them.
  const bool waits_on_memory = std::ssize(loop.code) * kLine <= kShortChain * call.device().simd().vector_bytes;
  streamed_ = !only_read && waits_on_memory && size * loop.element_bytes > kStreamedBytes;

  // An output that takes the place of an input is in the cache already.
  for (int i = 0; i < loop.num_inputs && streamed_; ++i) {
    streamed_ = call.input(i).data() != call.output(static_cast<int>(loop.outputs.size()) - 1).data();
  }

  // The processor fetches ahead by itself for a single instruction, and from its last cache.
  int64_t bytes = only_read ? 0 : size * loop.element_bytes * std::ssize(loop.outputs);
  for (const StridedHandle* input : call.inputs()) bytes += input->size() * SizeOf(input->dtype());
  const bool prefetches = bytes > kUncachedBytes && loop.code.size() > 1;
  const bool in_order = std::is_sorted(order.begin(), order.end());
  for (int i = 0; i < loop.num_inputs; ++i) {
    const StridedHandle& input = call.input(i);
    if (input.size() == 1) continue;
    if (!in_order || !input.dense() || input.size() != size) {
      if (const StridedArray array(input, loop.shape, order); array.dense() == nullptr) {
        gathered_.reserve(loop.num_inputs);
        gathered_.push_back({i, {call.device().simd(), array}});
        continue;
      }
    }
    dense_.emplace_back(Dense{i, call.in<char>(i), SizeOf(input.dtype())});
    if (prefetches) prefetched_.emplace_back(i, SizeOf(input.dtype()));
  }
  for (int i = loop.num_inputs; i < first_register && prefetches && !only_read && !streamed_; ++i)
    prefetched_.emplace_back(i, SizeOf(loop.outputs[i - loop.num_inputs]));

  untiled_ = std::cmp_equal(dense_.size(), loop.num_inputs) && loop.code.size() == 1 && !streamed_;
  const int64_t in_use = std::max<int64_t>(loop.num_slots - std::ssize(dense_) - std::ssize(loop.outputs), 1);
  // The lines of large operands pass through that cache too. Half a tile is too few of the widest vectors.
  const bool halved = size > kLargeSize && loop.code.size() > 1 && call.device().simd().vector_bytes < kLine;
  const int64_t longest = std::clamp(RoundedUp(kRegisterFileBytes / loop.element_bytes / in_use, kShortestTile),
                                     kShortestTile, halved ? kTile / 2 : kTile);
  tile_ = RoundedUp(std::clamp<int64_t>(size, 1, longest), std::max(kLanes, kLine / loop.element_bytes));
  scratch_ = PoolAllocator<char>().allocate(loop.num_slots * tile_ * loop.element_bytes);
  for (int slot = 0; slot < loop.num_slots; ++slot) slots_[slot] = Register(slot);
  for (int i = 0; i < loop.num_inputs; ++i) {
    const int64_t bytes = SizeOf(call.input(i).dtype());
    if (call.input(i).size() == 1) CopyElements(bytes, call.input(i).data(), 0, Register(i), bytes, tile_);
  }
}

FusedRunner::~FusedRunner() { PoolAllocator<char>().deallocate(scratch_, Register(loop_.num_slots) - scratch_); }

void FusedRunner::Run(int64_t position, int64_t count, void* const* destinations) {
  for (int64_t done = 0; done < count;) {
    int64_t length = untiled_ ? count - done : std::min(tile_, count - done);
    for (const Gathered& input : gathered_) length = input.reader.Reach(position + done, length);
    PointAtInputs(position + done, length);
    if (padded_ && length == loop_.shape.Product()) return RunPadded(length, destinations);
    const auto destination = [&](int i) {
      return static_cast<char*>(destinations[i]) + done * SizeOf(loop_.outputs[i]);
    };
    for (int i = 0; i < std::ssize(loop_.outputs) && !streamed_; ++i) slots_[loop_.num_inputs + i] = destination(i);
    Execute(length, prefetched_.empty() ? 0 : std::min(length, count - done - length));
    for (int i = 0; i < std::ssize(loop_.outputs) && streamed_; ++i) {
      call_.device().simd().stream(slots_[loop_.num_inputs + i], destination(i), length * SizeOf(loop_.outputs[i]));
    }
    done += length;
  }
  if (streamed_) hwy::FlushStream();
}

void FusedRunner::PointAtInputs(int64_t position, int64_t count) {
  for (Gathered& input : gathered_) slots_[input.input] = input.reader.Read(position, count);
  for (const Dense& input : dense_) slots_[input.input] = input.data + position * input.bytes;
}

// The spare lanes repeat the first element, so they cost no more than it does.
void FusedRunner::RunPadded(int64_t count, void* const* destinations) {
  const int64_t padded_count = RoundedUp(count, kLanes);
  for (int i = 0; i < loop_.num_inputs; ++i) {
    const int64_t bytes = SizeOf(call_.input(i).dtype());
    std::memmove(Register(i), std::exchange(slots_[i], Register(i)), count * bytes);
    CopyElements(bytes, Register(i), 0, Register(i) + count * bytes, bytes, padded_count - count);
  }
  Execute(padded_count, 0);
  for (int i = 0; i < std::ssize(loop_.outputs); ++i) {
    std::memcpy(destinations[i], slots_[loop_.num_inputs + i], count * SizeOf(loop_.outputs[i]));
  }
}

// Only the first and last instructions touch main memory. Asking for a little of the next tile after each one lets the
// memory work while the others do.
void FusedRunner::Execute(int64_t count, int64_t next_count) {
  const SimdKernels& simd = call_.device().simd();
  const void* const* const slots = slots_.data();
  const int64_t share = RoundedUp(next_count / std::ssize(loop_.code) + 1, kLanes);
  int64_t fetched = 0;
  for (const FusedLoop::Instruction& step : loop_.code) {
    RunInstruction(simd, step, slots, count);
    if (fetched >= next_count) continue;
    const int64_t end = std::min(fetched + share, next_count);
    for (const auto& [slot, bytes] : prefetched_) {
      const char* next = static_cast<const char*>(slots[slot]) + count * bytes;
      for (int64_t offset = fetched * bytes; offset < end * bytes; offset += kLine) PrefetchLine(next + offset);
    }
    fetched = end;
  }
}

void RunFusedLoop(const FusedLoop& loop, const CpuKernelCall& call) {
  if (TryAsOneTile(loop, call)) return;
  const Axes order = OrderOf(call.output());
  call.device().ParallelFor(loop.shape.Product(), std::ssize(loop.code), [&](int64_t begin, int64_t end) {
    SmallVector<void*, 8> destinations;
    for (int i = 0; i < std::ssize(loop.outputs); ++i)
      destinations.emplace_back(call.out<char>(i) + begin * SizeOf(loop.outputs[i]));
    FusedRunner(loop, call, order, /*only_read=*/false).Run(begin, end - begin, destinations.data());
  });
}

}  // namespace spool::internal
