#include "tests/emulator/machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <utility>

namespace spool::emulator {
namespace {

// Moving a word by this leaves its low half alone, which matters if that is an int beside stale padding.
constexpr size_t kAddressBytes = size_t{1} << 36;
// Also the alignment of a block.
constexpr size_t kGuardBytes = 256;
constexpr char kGuard = '\xFB';
// NaN in every floating dtype.
constexpr char kGarbage = '\xFF';

size_t WithGuards(size_t bytes) { return (bytes + 3 * kGuardBytes - 1) / kGuardBytes * kGuardBytes; }

bool IsGuard(const char* first) { return first[0] == kGuard && std::memcmp(first, first + 1, kGuardBytes - 1) == 0; }

}  // namespace

DeviceMemory::DeviceMemory()
    : start_(static_cast<char*>(
          mmap(nullptr, 2 * kAddressBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  mprotect(start_ + kAddressBytes, kAddressBytes, PROT_READ | PROT_WRITE);
}

void* DeviceMemory::Allocate(size_t bytes, int gpu) {
  if (std::cmp_greater(bytes, TheMachine().settings.memory_bytes - live_bytes_[gpu])) return nullptr;
  char* block = start_ + used_ + kGuardBytes;
  if (const auto spare = spare_.find(WithGuards(bytes)); spare != spare_.end()) {
    block = spare->second;
    spare_.erase(spare);
  } else {
    if (used_ + WithGuards(bytes) > kAddressBytes) return nullptr;
    used_ += WithGuards(bytes);
  }
  live_bytes_[gpu] += static_cast<int64_t>(bytes);
  blocks_[block] = {bytes, gpu};
  auto* real = static_cast<char*>(Behind(block));
  if (settings().executes) std::memset(real, kGarbage, bytes);
  for (char* guard : {real - kGuardBytes, real + bytes}) std::memset(guard, kGuard, kGuardBytes);
  return block;
}

bool DeviceMemory::Free(void* block) {
  const auto found = blocks_.find(static_cast<char*>(block));
  if (found == blocks_.end()) return false;
  live_bytes_[found->second.gpu] -= static_cast<int64_t>(found->second.bytes);
  spare_.emplace(WithGuards(found->second.bytes), found->first);
  blocks_.erase(found);
  return true;
}

const std::pair<char* const, DeviceMemory::Block>* DeviceMemory::Find(const void* address) const {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  const auto& found = *std::prev(after);
  return address <= found.first + found.second.bytes ? &found : nullptr;
}

bool DeviceMemory::Holds(const void* first, size_t bytes, int gpu) const {
  const auto* found = Find(first);
  return found != nullptr && found->second.gpu == gpu &&
         static_cast<const char*>(first) + bytes <= found->first + found->second.bytes;
}

void* DeviceMemory::Behind(const void* address) const {
  auto* bytes = static_cast<char*>(const_cast<void*>(address));
  return start_ <= bytes && bytes < start_ + used_ ? bytes + kAddressBytes : bytes;
}

void DeviceMemory::CheckGuards(const void* address) {
  const auto* found = Find(address);
  if (found == nullptr) return;
  auto* real = static_cast<char*>(Behind(found->first));
  for (char* guard : {real - kGuardBytes, real + found->second.bytes}) {
    if (IsGuard(guard)) continue;
    Violate("a write out of the bounds of a block of " + std::to_string(found->second.bytes) + " bytes");
    std::memset(guard, kGuard, kGuardBytes);
  }
}

Machine& TheMachine() {
  static auto* const machine = [] {
    // Its compiled kernels last only as long as the process.
    setenv("SPOOL_CUDA_KERNEL_CACHE", "0", /*replace=*/1);  // NOLINT(concurrency-mt-unsafe)
    return new Machine;
  }();
  return *machine;
}

Settings& settings() { return TheMachine().settings; }
Counters& counters() { return TheMachine().counters; }
bool HasContext(int gpu) { return TheMachine().contexts.contains(gpu); }
std::string TakeViolation() { return std::exchange(TheMachine().violation, {}); }

void Violate(const std::string& rule) {
  if (Violated()) return;
  std::fprintf(stderr, "emulator: %s\n", rule.c_str());
  TheMachine().violation = rule;
}

int& CurrentGpu() {
  thread_local int gpu = 0;
  return gpu;
}

cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work) {
  if (stream == nullptr || stream->gpu != CurrentGpu()) return cudaErrorInvalidResourceHandle;
  if (stream->capture.has_value()) {
    stream->capture->work.push_back(std::move(work));
  } else {
    stream->queued.push_back(std::move(work));
    ++stream->total;
  }
  return cudaSuccess;
}

cudaError_t Enqueue(cudaStream_t stream, Work description, std::function<void()> work) {
  description.in_graph = stream != nullptr && stream->capture.has_value();
  return Enqueue(stream, [description = std::move(description), work = std::move(work)] {
    if (settings().log != nullptr) settings().log->push_back(description);
    if (settings().executes) work();
  });
}

cudaError_t WaitFor(cudaStream_t stream, int64_t total) {
  if (stream->capture.has_value()) {
    stream->capture_spoilt = true;
    return cudaErrorStreamCaptureUnsupported;
  }
  ++counters().waits;
  for (; stream->done < total; ++stream->done, stream->queued.pop_front()) {
    if (!Violated()) stream->queued.front()();
  }
  return Violated() ? cudaErrorIllegalAddress : cudaSuccess;
}

}  // namespace spool::emulator
