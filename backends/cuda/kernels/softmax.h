// Softmax and its relatives. A block works on one row, and the output may be one of the inputs.
#pragma once

#include <spool/backends/cuda/kernels/kernel.h>

namespace spool::internal::cuda {

enum class SoftmaxOp : uint8_t { kSoftmax, kLogSoftmax, kSoftmaxGrad, kLogSoftmaxGrad };

struct SoftmaxParams {
  SoftmaxOp op;
  int64_t rows;
  int64_t width;
  // For a gradient, this is the function's result.
  View input;
  View cotangent;
  View output;
};

Kernel<SoftmaxParams> SoftmaxKernel(DType dtype);

struct ClassLossParams {
  int64_t rows;
  int64_t width;
  int64_t ignored;
  View logits;
  View classes;
  View cotangent;
  // Either may have no data.
  View losses;
  View gradient;
  Check check;
};

Kernel<ClassLossParams> ClassLossKernel(DType dtype);

// Turns a block of scores, [groups, rows, keys], into attention weights where they lie. The queries of all the heads of
// a group are counted through as one matrix, of which the block has the rows from `first`.
struct WeighParams {
  int64_t groups;
  int64_t rows;
  int64_t keys;
  int64_t first;
  int64_t rows_in_group;
  int64_t queries;
  int64_t reach;
  bool masked;
  View mask;
  void* scores;
};

Kernel<WeighParams> WeighKernel(DType dtype);

}  // namespace spool::internal::cuda
