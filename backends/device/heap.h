// Heap: cuts blocks out of large segments, and joins them again.
#pragma once

#include <spool/base/pool.h>

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <set>

namespace spool::internal {

// It never touches the memory. The choice of a block depends on sizes and on the order of the calls, never on
// addresses.
class Heap {
 public:
  void AddSegment(void* first, int64_t bytes);
  // Gives back each segment of which nothing is taken.
  void DropUnused(absl::FunctionRef<void(void* first, int64_t bytes)> drop);

  // From the smallest gap that fits, or null.
  void* Take(int64_t bytes);
  // Gives the size of the block.
  int64_t Give(void* block);

 private:
  struct Block {
    int64_t bytes;
    int64_t segment;
    bool free;
  };
  using Gap = std::tuple<int64_t, int64_t, char*>;
  using Blocks = std::map<char*, Block, std::less<>, PoolAllocator<std::pair<char* const, Block>>>;

  static Gap GapOf(Blocks::const_iterator block) { return {block->second.bytes, block->second.segment, block->first}; }
  bool HasNeighbour(Blocks::const_iterator block) const;

  Blocks blocks_;
  std::set<Gap, std::less<>, PoolAllocator<Gap>> gaps_;
  int64_t segments_ = 0;
};

}  // namespace spool::internal
