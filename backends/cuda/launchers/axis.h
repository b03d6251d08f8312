// Work along axes, for the launchers and the generated kernels that share it.
#pragma once

#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/kernels/axis.h>

namespace spool::internal::cuda {

Lines LinesAlong(const Shape& shape, int64_t axis);

// A fold over some axes of arrays that lie in `memory_order`. How it is shared out depends on nothing else.
class Fold {
 public:
  // With `always_merges`, the first pass keeps its states even if a line has only one run.
  Fold(Job& job, const Shape& shape, const Axes& memory_order, const Axes& axes, bool always_merges = false);
  // For positions that are in order already.
  Fold(Job& job, const Lines& lines);

  const Teams& teams() const { return teams_; }
  const Job::Grid& grid() const { return grid_; }

  // An array that broadcasts to the shape, in the order of the fold's positions.
  View Terms(const Array& array) const { return array ? array.Broadcast(shape_).Permuted(order_) : array; }
  // A dense array with a value for each line, in the order of the lines.
  View Results(const Array& dense) const;

  template <class Params>
  void Launch(const TwoPasses<Params>& kernels, const Params& params) const {
    job_.Launch(kernels.runs, grid_, params);
    Merge(kernels, params);
  }
  template <class Params>
  void Merge(const TwoPasses<Params>& kernels, const Params& params) const {
    if (teams_.states != nullptr) job_.Launch(kernels.merge, merging_grid_, params);
  }

 private:
  void ShareOut(const Lines& lines, bool always_merges);

  Job& job_;
  Shape shape_;
  Shape kept_shape_;
  Axes order_;
  Teams teams_ = {};
  Job::Grid grid_ = {};
  Job::Grid merging_grid_ = {};
};

// For a Sum, Mean, Max or Min, with no input yet.
FoldParams ParamsOfReduction(const Fold& fold, const OpDef& op, const Array& output);
void Reduce(Job& job, const OpDef& op, const Array& x, const Axes& axes, const Array& output);

// For each line of `keys`, the entries in their stable order: i64[lines.count, lines.size]. Integers may be known to
// lie from 0 to below `bound`.
Array SortedOrder(Job& job, const Array& keys, const Lines& lines, bool descending, int64_t bound = 0);

}  // namespace spool::internal::cuda
