// Places blocks with known lifetimes in one arena.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace spool::internal {

// Replay the allocations and frees in their order. Each block goes in the smallest gap that holds it.
class MemoryPlan {
 public:
  // Gives an offset, which is a multiple of 64.
  int64_t Allocate(int64_t bytes);
  void Free(int64_t offset, int64_t bytes);

  // How large the arena must be. Saturates instead of overflowing.
  int64_t size() const { return size_; }

 private:
  void AddGap(int64_t offset, int64_t bytes);
  void RemoveGap(int64_t offset, int64_t bytes);

  int64_t size_ = 0;
  // The same gaps twice: their sizes by offset, and as (size, offset).
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

}  // namespace spool::internal
