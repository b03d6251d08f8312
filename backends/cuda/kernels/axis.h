// The kernels that work along the middle axis of [outer, size, inner]: folds, running totals and sorting.
#pragma once

#include <spool/backends/cuda/kernels/fold.h>
#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::internal::cuda {

// They compute in f32, f64 or i64.
TwoPasses<FoldParams> FoldKernels(FoldOp op, DType dtype);

enum class ScanOp : uint8_t { kSum, kProduct, kLogSumExp, kRecurrence };

// One thread goes through each run of a line, in f32, f64 or i64.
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

// Writes [lines.count, lines.size] unsigned numbers whose stable sort as one array sorts each line.
struct RadixKeysParams {
  Lines lines;
  bool descending;
  View keys;
  // What a key takes, below the number of its line. An integer counts from `least`.
  int bits;
  int64_t least;
  uint64_t* digits;
  int64_t* entries;
};

Kernel<RadixKeysParams> RadixKeysKernel(DType dtype);

}  // namespace spool::internal::cuda
