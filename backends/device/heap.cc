#include <spool/backends/device/heap.h>

namespace spool::internal {

void Heap::AddSegment(void* first, int64_t bytes) {
  gaps_.insert(GapOf(blocks_.emplace(static_cast<char*>(first), Block{bytes, segments_++, true}).first));
}

bool Heap::HasNeighbour(Blocks::const_iterator block) const {
  const auto shares = [&](Blocks::const_iterator other) { return other->second.segment == block->second.segment; };
  return (block != blocks_.begin() && shares(std::prev(block))) ||
         (std::next(block) != blocks_.end() && shares(std::next(block)));
}

void Heap::DropUnused(absl::FunctionRef<void(void* first, int64_t bytes)> drop) {
  std::erase_if(gaps_, [&](const Gap& gap) {
    const auto block = blocks_.find(std::get<char*>(gap));
    if (HasNeighbour(block)) return false;
    drop(block->first, block->second.bytes);
    blocks_.erase(block);
    return true;
  });
}

void* Heap::Take(int64_t bytes) {
  const auto gap = gaps_.lower_bound(Gap{bytes, 0, nullptr});
  if (gap == gaps_.end()) return nullptr;
  const auto [room, segment, first] = gaps_.extract(gap).value();
  blocks_[first] = {bytes, segment, false};
  if (room > bytes) gaps_.insert(GapOf(blocks_.emplace(first + bytes, Block{room - bytes, segment, true}).first));
  return first;
}

int64_t Heap::Give(void* block) {
  auto freed = blocks_.find(static_cast<char*>(block));
  const Block taken = freed->second;
  const auto joins = [&](Blocks::iterator other) {
    return other != blocks_.end() && other->second.free && other->second.segment == taken.segment &&
           gaps_.erase(GapOf(other)) > 0;
  };
  const auto swallow_next = [&] {
    freed->second.bytes += std::next(freed)->second.bytes;
    blocks_.erase(std::next(freed));
  };
  if (joins(std::next(freed))) swallow_next();
  if (freed != blocks_.begin() && joins(std::prev(freed))) {
    --freed;
    swallow_next();
  }
  freed->second.free = true;
  gaps_.insert(GapOf(freed));
  return taken.bytes;
}

}  // namespace spool::internal
