// Sets of indices that are known by number, so that many elements can share one.
#pragma once

#include <absl/types/span.h>

#include <cstdint>
#include <vector>

namespace spool::internal {

class IndexSets {
 public:
  using Id = int32_t;
  static constexpr Id kEmpty = 0;

  // Set i + 1 holds i alone, for each i below `universe`. The sets may hold `capacity` more indices in all.
  IndexSets(int64_t universe, int64_t capacity);

  // They ascend.
  absl::Span<const int32_t> operator[](Id id) const {
    return {members_.data() + starts_[id], static_cast<size_t>(starts_[id + 1] - starts_[id])};
  }

  // Once there is no room, it gives kEmpty.
  Id Union(absl::Span<const Id> ids);
  bool overflowed() const { return std::ssize(members_) > limit_; }

 private:
  std::vector<int32_t> members_;
  std::vector<int64_t> starts_;
  int64_t limit_;
  // The latest union that each index was found in, and that each set was a part of.
  std::vector<int64_t> index_marks_;
  std::vector<int64_t> set_marks_;
  int64_t mark_ = 0;
  // Neighbouring elements often ask for the same union.
  std::vector<Id> last_parts_;
  Id last_union_ = kEmpty;
};

}  // namespace spool::internal
