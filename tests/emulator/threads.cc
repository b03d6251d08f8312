#include "tests/emulator/threads.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <ucontext.h>
#include <vector>

#include "tests/emulator/machine.h"

namespace spool::emulator {

Place place;

namespace {

constexpr unsigned kLanes = 32;
constexpr size_t kStackBytes = 64 << 10;
constexpr unsigned char kUnwritten = 0xFF;
constexpr size_t kSharedGuardBytes = 256;

enum class Stop : uint8_t { kAtStart, kAtShuffle, kAtBarrier, kDone };

using Jump = std::array<void*, 5>;

struct Fiber {
  Jump jump = {};
  Stop stop = Stop::kDone;
  uint64_t offered = 0;
  uint64_t received = 0;
  int lane_bits = 0;
  std::unique_ptr<char[]> stack;
};

struct Block {
  const KernelEntry* entry = nullptr;
  const void* params = nullptr;
  std::array<Fiber, 1024> fibers;
  Fiber* running = nullptr;
  Jump scheduler = {};
  std::vector<unsigned char> shared;
  bool reversed = false;
};
Block& block = *new Block;

// These two builtins cannot be in one function. They save three registers, where swapcontext makes a system call.
[[gnu::noinline]] void JumpTo(Jump& to) { __builtin_longjmp(to.data(), 1); }
[[gnu::noinline]] void Switch(Jump& from, Jump& to) {
  if (__builtin_setjmp(from.data()) == 0) JumpTo(to);
}

void Yield(Stop stop) {
  block.running->stop = stop;
  Switch(block.running->jump, block.scheduler);
}

void FiberMain() {
  while (true) {
    block.entry->run(*block.entry, block.params);
    Yield(Stop::kDone);
  }
}

[[gnu::noinline]] void Enter(Fiber& fiber) {
  fiber.stack.reset(new char[kStackBytes]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&context, FiberMain, 0);
  setcontext(&context);
}

[[gnu::noinline]] void Resume(unsigned thread) {
  Fiber& fiber = block.fibers[thread];
  block.running = &fiber;
  const Index& size = place.threads;
  place.thread =
      size.y * size.z == 1 ? Index{thread} : Index{thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
  if (fiber.stack != nullptr) return Switch(block.scheduler, fiber.jump);
  if (__builtin_setjmp(block.scheduler.data()) == 0) Enter(fiber);
}

unsigned InOrder(unsigned i, unsigned count) { return block.reversed ? count - 1 - i : i; }

size_t CountAt(std::span<const Fiber> fibers, Stop stop) { return std::ranges::count(fibers, stop, &Fiber::stop); }

// Until all its threads are done or at a barrier.
void RunWarp(unsigned first, unsigned lanes) {
  const std::span<Fiber> warp(&block.fibers[first], lanes);
  while (true) {
    for (unsigned lane = 0; lane < lanes; ++lane) Resume(first + InOrder(lane, lanes));
    const size_t shuffling = CountAt(warp, Stop::kAtShuffle);
    if (shuffling == 0) return;
    if (shuffling != kLanes) return Violate("a shuffle names threads that do not reach it");
    for (unsigned lane = 0; lane < lanes; ++lane) warp[lane].received = warp[lane ^ warp[lane].lane_bits].offered;
  }
}

void RunBlock(unsigned threads, size_t shared_bytes) {
  block.shared.assign(shared_bytes + kSharedGuardBytes, kUnwritten);
  const std::span<Fiber> fibers(block.fibers.data(), threads);
  const unsigned warps = (threads + kLanes - 1) / kLanes;
  do {
    for (unsigned warp = 0; warp < warps && !Violated(); ++warp) {
      const unsigned first = InOrder(warp, warps) * kLanes;
      RunWarp(first, std::min(kLanes, threads - first));
    }
  } while (CountAt(fibers, Stop::kAtBarrier) == threads && !Violated());

  if (CountAt(fibers, Stop::kDone) != threads) {
    Violate("only some threads of a block reach a barrier");
    for (Fiber& fiber : fibers) fiber = {};
  }
  if (std::ranges::count(std::span(block.shared).last(kSharedGuardBytes), kUnwritten) != kSharedGuardBytes) {
    Violate("a write past the end of shared memory");
  }
}

}  // namespace

void Barrier() { Yield(Stop::kAtBarrier); }

uint64_t Shuffle(unsigned mask, uint64_t bits, int lane_bits) {
  if (mask != 0xFFFFFFFF || lane_bits < 0 || lane_bits >= static_cast<int>(kLanes)) {
    Violate("a shuffle that is not over one whole warp");
  }
  block.running->offered = bits;
  block.running->lane_bits = lane_bits & static_cast<int>(kLanes - 1);
  Yield(Stop::kAtShuffle);
  return block.running->received;
}

void* SharedMemory() { return block.shared.data(); }

const KernelEntry* Intern(const KernelEntry& entry) {
  static auto* const entries = new std::map<void (*)(), KernelEntry>;
  const std::lock_guard lock(TheMachine().mutex);
  return &entries->emplace(entry.kernel, entry).first->second;
}

void RunGrid(const KernelEntry& entry, const void* params, Index blocks, Index threads, size_t shared_bytes) {
  block.entry = &entry;
  block.params = params;
  block.reversed = !block.reversed;
  place.blocks = blocks;
  place.threads = threads;
  const unsigned count = blocks.x * blocks.y * blocks.z;
  for (unsigned i = 0; i < count && !Violated(); ++i) {
    const unsigned number = InOrder(i, count);
    place.block = {number % blocks.x, number / blocks.x % blocks.y, number / blocks.x / blocks.y};
    RunBlock(threads.x * threads.y * threads.z, shared_bytes);
  }
}

}  // namespace spool::emulator
