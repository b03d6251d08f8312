#include <spool/solvers/sparse/index_sets.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace spool::internal {

IndexSets::IndexSets(int64_t universe, int64_t capacity)
    : members_(universe),
      starts_(universe + 2),
      limit_(universe + capacity),
      index_marks_(universe),
      set_marks_(universe + 1) {
  std::iota(members_.begin(), members_.end(), 0);
  std::iota(starts_.begin() + 1, starts_.end(), 0);
}

IndexSets::Id IndexSets::Union(absl::Span<const Id> ids) {
  if (overflowed()) return kEmpty;
  if (std::ranges::equal(ids, last_parts_)) return last_union_;
  last_parts_.assign(ids.begin(), ids.end());
  last_union_ = kEmpty;
  for (const Id id : ids) {
    if ((*this)[id].size() > (*this)[last_union_].size()) last_union_ = id;
  }
  const Id largest = last_union_;
  if (std::ranges::all_of(ids, [&](Id id) { return id == kEmpty || id == largest; })) return largest;

  const int64_t start = starts_.back();
  ++mark_;
  for (const Id id : ids) {
    if (std::exchange(set_marks_[id], mark_) == mark_) continue;
    for (int64_t i = starts_[id]; i < starts_[id + 1]; ++i) {
      const int32_t index = members_[i];
      if (std::exchange(index_marks_[index], mark_) != mark_) members_.push_back(index);
    }
  }
  if (members_.size() - start == (*this)[largest].size()) {
    members_.resize(start);
    return largest;
  }
  std::sort(members_.begin() + start, members_.end());
  starts_.push_back(std::ssize(members_));
  set_marks_.push_back(0);
  last_union_ = static_cast<Id>(set_marks_.size() - 1);
  return last_union_;
}

}  // namespace spool::internal
