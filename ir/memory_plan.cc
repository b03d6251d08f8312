#include <spool/ir/memory_plan.h>

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

namespace spool::internal {
namespace {

using Blocks = absl::Span<PlannedBlock* const>;

int64_t RoundedUpTo(int64_t unit, int64_t bytes) { return std::max<int64_t>((bytes + unit - 1) / unit, 1) * unit; }

// Puts each block, from the largest down, at the lowest offset that is free for its lifetime. The time is quadratic.
int64_t PlaceBySize(Blocks blocks) {
  const auto end_of = [](const PlannedBlock* block) { return block->offset + RoundedUpTo(64, block->bytes); };
  std::vector<const PlannedBlock*> by_offset;
  int64_t size = 0;
  for (PlannedBlock* block : blocks) {
    block->offset = 0;
    for (const PlannedBlock* other : by_offset) {
      if (other->offset >= end_of(block)) break;
      if (other->first <= block->last && block->first <= other->last)
        block->offset = std::max(block->offset, end_of(other));
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, block->offset, {}, &PlannedBlock::offset), block);
    size = std::max(size, end_of(block));
  }
  return size;
}

// Goes through time, and gives each block the place of an earlier one of about its size, or else a new one from `size`.
int64_t PlaceInTurn(Blocks blocks, int64_t size) {
  // By the size of the places, and then by when each is last needed.
  std::map<int64_t, std::multimap<int, int64_t>> places;
  for (PlannedBlock* block : blocks) {
    const auto eighth = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(block->bytes)) / 8);
    const int64_t bytes = RoundedUpTo(std::max<int64_t>(eighth, 64), block->bytes);
    std::multimap<int, int64_t>& alike = places[bytes];
    if (const auto after = alike.lower_bound(block->first); after != alike.begin()) {
      block->offset = alike.extract(std::prev(after)).mapped();
    } else {
      block->offset = size;
      size += bytes;
    }
    alike.emplace(block->last, block->offset);
  }
  return size;
}

}  // namespace

int64_t PlanMemory(absl::Span<PlannedBlock> blocks) {
  constexpr int64_t kMaxPlacedBySize = 1024;
  std::vector<PlannedBlock*> order;
  for (PlannedBlock& block : blocks) order.push_back(&block);
  std::ranges::stable_sort(order, std::greater(), &PlannedBlock::bytes);
  // Blocks of one size stay together, so that they can share places.
  auto rest = order.end();
  if (std::ssize(order) > kMaxPlacedBySize) {
    rest = std::ranges::lower_bound(order, order[kMaxPlacedBySize]->bytes, std::greater(), &PlannedBlock::bytes);
  }
  std::ranges::stable_sort(rest, order.end(), {}, &PlannedBlock::first);
  const Blocks all(order);
  const size_t largest = rest - order.begin();
  return PlaceInTurn(all.subspan(largest), PlaceBySize(all.first(largest)));
}

}  // namespace spool::internal
