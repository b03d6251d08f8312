#include <spool/backends/device/allocator.h>

#include <algorithm>
#include <bit>

namespace spool::internal {
namespace {

constexpr int64_t kSmallestBlock = 128;
constexpr int64_t kLargestBlock = int64_t{1} << 60;
// A cache this small is always kept.
constexpr int64_t kModestCache = int64_t{64} << 20;
// The first keeps blocks as aligned as their segments are.
constexpr int64_t kHeapUnit = 256;
constexpr int64_t kSmallSegment = 1 << 20;

// There are eight classes in each doubling, so rounding up wastes less than an eighth.
int ClassOf(int64_t bytes) {
  const auto last = static_cast<uint64_t>(std::max(bytes, kSmallestBlock) - 1);
  const int shift = static_cast<int>(std::bit_width(last)) - 4;
  return shift * 8 + static_cast<int>((last >> shift) & 7);
}

int64_t BytesIn(int size_class) { return int64_t{9 + size_class % 8} << (size_class / 8); }

}  // namespace

Buffer Allocator::Allocate(int64_t bytes) {
  if (bytes > kLargestBlock) return {};
  const int size_class = splits_ ? int{bytes >= kSmallSegment} : ClassOf(bytes);
  const int64_t rounded = splits_ ? ((bytes - 1) / kHeapUnit + 1) * kHeapUnit : BytesIn(size_class);
  const std::lock_guard lock(mutex_);
  if (rounded > limit_ - stats_.live_bytes || --allowed_ < 0) return {};
  void* block = splits_ ? FromHeap(heaps_[size_class], rounded) : FromClass(classes_[size_class], rounded, bytes);
  if (block == nullptr) return {};
  stats_.live_bytes += rounded;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
  high_water_ = std::max(high_water_, stats_.live_bytes);
  return {block, size_class, this};
}

void* Allocator::FromClass(SizeClass& size, int64_t rounded, int64_t bytes) {
  if (!size.free.empty()) {
    void* block = size.free.back();
    size.free.pop_back();
    stats_.cached_bytes -= rounded;
    return block;
  }
  if (size.free.capacity() == size.blocks) size.free.reserve(2 * size.blocks + 8);
  void* block = Obtain(rounded, caches_ ? rounded : bytes);
  if (block != nullptr) ++size.blocks;
  return block;
}

void* Allocator::FromHeap(Heap& heap, int64_t rounded) {
  void* block = heap.Take(rounded);
  if (block == nullptr) {
    const int64_t bytes = std::max(
        rounded, std::min(kSmallSegment, limit_ - stats_.live_bytes - stats_.cached_bytes) / kHeapUnit * kHeapUnit);
    void* segment = Obtain(bytes, bytes);
    if (segment == nullptr) return nullptr;
    heap.AddSegment(segment, bytes);
    stats_.cached_bytes += bytes;
    block = heap.Take(rounded);
  }
  stats_.cached_bytes -= rounded;
  return block;
}

void* Allocator::Obtain(int64_t counted, int64_t bytes) {
  // Shapes that keep changing would otherwise leave blocks behind in every class.
  const int64_t max_cached = std::max(2 * high_water_, kModestCache);
  if (stats_.cached_bytes > std::min(max_cached, limit_ - stats_.live_bytes - counted)) DropCache();
  // The gaps between live blocks cannot be dropped.
  if (stats_.cached_bytes > limit_ - stats_.live_bytes - counted) return nullptr;
  void* block = source_->Obtain(bytes);
  if (block == nullptr && stats_.cached_bytes > 0) {
    DropCache();
    block = source_->Obtain(bytes);
  }
  return block;
}

void Allocator::Free(void* block, int size_class) {
  std::unique_lock lock(mutex_);
  const int64_t bytes = splits_ ? heaps_[size_class].Give(block) : BytesIn(size_class);
  stats_.live_bytes -= bytes;
  if (splits_) {
    stats_.cached_bytes += bytes;
    if (released_ && stats_.live_bytes == 0) DropCache();
  } else if (caches_ && !released_) {
    classes_[size_class].free.push_back(block);
    stats_.cached_bytes += bytes;
  } else {
    --classes_[size_class].blocks;
    source_->Return(block);
  }
  const bool last = released_ && stats_.live_bytes == 0;
  lock.unlock();
  if (last) delete this;
}

void Allocator::DropCache() {
  for (Heap& heap : heaps_) {
    heap.DropUnused([&](void* segment, int64_t bytes) {
      source_->Return(segment);
      stats_.cached_bytes -= bytes;
    });
  }
  if (splits_) return;
  for (SizeClass& size : classes_) {
    for (void* block : size.free) source_->Return(block);
    size.blocks -= size.free.size();
    size.free.clear();
  }
  stats_.cached_bytes = 0;
}

void Allocator::Release() {
  std::unique_lock lock(mutex_);
  released_ = true;
  DropCache();
  const bool unused = stats_.live_bytes == 0;
  lock.unlock();
  if (unused) delete this;
}

MemoryStats Allocator::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Allocator::ResetPeak() {
  const std::lock_guard lock(mutex_);
  stats_.peak_bytes = stats_.live_bytes;
}

void Allocator::ReleaseCache() {
  const std::lock_guard lock(mutex_);
  DropCache();
}

void Allocator::SetLimit(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = std::max<int64_t>(bytes, 0);
  if (stats_.cached_bytes > limit_ - stats_.live_bytes) DropCache();
}

bool Allocator::FailAfter(int64_t count) {
  const std::lock_guard lock(mutex_);
  return std::exchange(allowed_, count) < 0;
}

}  // namespace spool::internal
