// The parameters of a fold along an axis. NVRTC reads this file too.
#pragma once

#include <spool/backends/cuda/kernels/view.h>

namespace spool::internal::cuda {

// The elements that differ only along the axis make a line. Line l has outer = l / inner.
struct Lines {
  int64_t count;
  int64_t size;
  int64_t inner;

  constexpr int64_t Position(int64_t line, int64_t entry) const {
    return (line / inner * size + entry) * inner + line % inner;
  }
  constexpr Lines Resized(int64_t entries) const { return {count, entries, inner}; }
  // Cut into runs of `run` entries.
  constexpr int64_t Runs(int64_t run) const { return (size + run - 1) / run; }
};

// How a fold is shared out. Each line is cut into runs, and a team of threads folds one run. If the entries of a line
// are neighbours, so are those threads, and each reads packs of entries. If not, a team has a pack of lines.
struct Teams {
  // The most that any fold keeps for a run.
  static constexpr int kStateBytes = 24;

  constexpr int64_t strips_in_row() const { return (lines.inner + kPack - 1) / kPack; }
  // The lines, or their packs.
  constexpr int64_t strips() const { return lines.count / lines.inner * strips_in_row(); }

  Lines lines;
  int64_t run;
  int64_t runs;
  // The threads of a team, and how far apart their numbers are. Both are powers of two, as the size of the block is.
  int lanes;
  int spacing;
  // [lines.count, runs]: the states of the runs, for a second kernel to merge. Null if there is none.
  void* states;
};

enum class FoldOp : unsigned char { kSum, kMax, kMin };

// Folds each line to one value.
struct FoldParams {
  Teams teams;
  FoldOp op;
  // A floating sum is divided by this.
  int64_t divisor;
  View input;
  // Either may have no data. The first extreme wins, and NaN wins over any number.
  View output;
  int64_t* places;
};

}  // namespace spool::internal::cuda
