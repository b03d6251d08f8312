#include <spool/backends/cpu/allocator.h>

#include <absl/base/config.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace spool::internal {
namespace {

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr bool kCaches = false;
#else
constexpr bool kCaches = true;
#endif

constexpr std::align_val_t kAlignment{64};
constexpr int64_t kSmallestBlock = 128;
constexpr int64_t kLargestBlock = int64_t{1} << 60;
// A cache this small is always kept.
constexpr int64_t kModestCache = int64_t{64} << 20;

// There are eight classes in each doubling, so rounding up wastes less than an eighth.
int ClassOf(int64_t bytes) {
  const auto last = static_cast<uint64_t>(std::max(bytes, kSmallestBlock) - 1);
  const int shift = static_cast<int>(std::bit_width(last)) - 4;
  return shift * 8 + static_cast<int>((last >> shift) & 7);
}

// With small pages, streaming through a large tensor spends much of its time on address translation.
void PreferHugePages([[maybe_unused]] void* block, [[maybe_unused]] int64_t bytes) {
#ifdef __linux__
  constexpr size_t kHugePage = 2 << 20;
  auto room = static_cast<size_t>(bytes);
  if (std::align(kHugePage, kHugePage, block, room) != nullptr)
    madvise(block, room / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

int64_t BytesIn(int size_class) { return int64_t{9 + size_class % 8} << (size_class / 8); }

}  // namespace

Buffer CpuAllocator::Allocate(int64_t bytes) {
  if (bytes > kLargestBlock) return {};
  const int size_class = ClassOf(bytes);
  const int64_t rounded = BytesIn(size_class);
  const std::lock_guard lock(mutex_);
  void* block = cache_[size_class];
  if (block != nullptr) {
    cache_[size_class] = cache_[size_class]->next;
    stats_.cached_bytes -= rounded;
  } else {
    block = AllocateFresh(kCaches ? rounded : bytes);
    if (block == nullptr) return {};
  }
  stats_.live_bytes += rounded;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
  high_water_ = std::max(high_water_, stats_.live_bytes);
  return {block, size_class, this};
}

void* CpuAllocator::AllocateFresh(int64_t bytes) {
  // Shapes that keep changing would otherwise leave blocks behind in every class.
  if (stats_.cached_bytes > std::max(2 * high_water_, kModestCache)) DropCache();
  void* block = ::operator new(bytes, kAlignment, std::nothrow);
  if (block == nullptr) {
    DropCache();
    block = ::operator new(bytes, kAlignment, std::nothrow);
  }
  if (block != nullptr) PreferHugePages(block, bytes);
  return block;
}

void CpuAllocator::Free(void* block, int size_class) {
  std::unique_lock lock(mutex_);
  stats_.live_bytes -= BytesIn(size_class);
  if (kCaches && !released_) {
    cache_[size_class] = new (block) FreeBlock{cache_[size_class]};
    stats_.cached_bytes += BytesIn(size_class);
    return;
  }
  const bool last = released_ && stats_.live_bytes == 0;
  lock.unlock();
  ::operator delete(block, kAlignment);
  if (last) delete this;
}

void CpuAllocator::DropCache() {
  for (FreeBlock*& head : cache_) {
    while (head != nullptr) ::operator delete(std::exchange(head, head->next), kAlignment);
  }
  stats_.cached_bytes = 0;
}

void CpuAllocator::Release() {
  std::unique_lock lock(mutex_);
  released_ = true;
  DropCache();
  const bool unused = stats_.live_bytes == 0;
  lock.unlock();
  if (unused) delete this;
}

MemoryStats CpuAllocator::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void CpuAllocator::ResetPeak() {
  const std::lock_guard lock(mutex_);
  stats_.peak_bytes = stats_.live_bytes;
}

void CpuAllocator::ReleaseCache() {
  const std::lock_guard lock(mutex_);
  DropCache();
}

}  // namespace spool::internal
