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

enum class FoldOp : unsigned char { kSum, kMax, kMin };

// Folds each run of a line to one value, in f64 or i64. The results are [outer, runs, inner].
struct FoldParams {
  static constexpr int kMaxLanes = 32;

  FoldOp op;
  Lines lines;
  int64_t run;
  int64_t runs;
  // How many neighbouring threads share a run: a power of two, up to a warp.
  int lanes;
  // A floating sum is divided by this.
  double divisor;
  View input;
  // Where in the original line each entry of the input came from. Null at the first stage.
  const int64_t* input_places;
  // Either may have no data. The first extreme wins, and NaN wins over any number.
  View output;
  int64_t* output_places;
};

}  // namespace spool::internal::cuda
