// The kernels that work along the middle axis of [outer, size, inner]: folds, running totals and sorting.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>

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

enum class FoldOp : uint8_t { kSum, kMax, kMin };

// Folds each run of a line to one value, in f64 or i64. The results are [outer, runs, inner].
struct FoldParams {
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

Kernel<FoldParams> FoldKernel(DType dtype);

enum class ScanOp : uint8_t { kSum, kProduct, kLogSumExp, kRecurrence };

// One thread goes through each run of a line, in f64 or i64.
struct ScanParams {
  ScanOp op;
  Lines lines;
  int64_t run;
  bool reverse;
  View input;
  // What the recurrence adds.
  View addend;
  // [outer, runs, inner]. If `output` has no data, each run's own total goes here. Otherwise, each run after the first
  // starts from the entry before its own.
  View totals;
  View output;
};

Kernel<ScanParams> ScanKernel(DType dtype);

// One pass of a stable merge sort of positions, in which each thread finds the new place of one. NaN is the greatest.
struct SortParams {
  // The first pass sorts runs of this many.
  static constexpr int64_t kFirstRun = 16;

  Lines lines;
  bool descending;
  View keys;
  // [lines.count, lines.size], sorted in runs of `run`, which are merged in pairs. Null in the first pass.
  const int64_t* from;
  int64_t run;
  int64_t* to;
};

Kernel<SortParams> SortKernel(DType dtype);

}  // namespace spool::internal::cuda
