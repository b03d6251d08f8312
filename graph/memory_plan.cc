#include <spool/graph/memory_plan.h>

#include <algorithm>

namespace spool::internal {
namespace {

// More than any allocator gives, and far from overflow.
constexpr int64_t kHopeless = int64_t{1} << 61;

int64_t InWholeLines(int64_t bytes) { return std::max<int64_t>((bytes + 63) / 64, 1) * 64; }

}  // namespace

void MemoryPlan::AddGap(int64_t offset, int64_t bytes) {
  by_offset_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

void MemoryPlan::RemoveGap(int64_t offset, int64_t bytes) {
  by_offset_.erase(offset);
  by_size_.erase({bytes, offset});
}

int64_t MemoryPlan::Allocate(int64_t bytes) {
  bytes = InWholeLines(bytes);
  if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
    const auto [room, offset] = *fit;
    RemoveGap(offset, room);
    if (room > bytes) AddGap(offset + bytes, room - bytes);
    return offset;
  }
  // A gap at the end is too small, but it is a start.
  int64_t offset = size_;
  if (!by_offset_.empty()) {
    if (const auto [last, room] = *by_offset_.rbegin(); last + room == size_) RemoveGap(offset = last, room);
  }
  size_ = std::min(offset + bytes, kHopeless);
  return offset;
}

void MemoryPlan::Free(int64_t offset, int64_t bytes) {
  if (size_ == kHopeless) return;
  bytes = InWholeLines(bytes);
  if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
    bytes += after->second;
    RemoveGap(after->first, after->second);
  }
  if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
    if (const auto [before, room] = *std::prev(next); before + room == offset) {
      RemoveGap(offset = before, room);
      bytes += room;
    }
  }
  AddGap(offset, bytes);
}

}  // namespace spool::internal
