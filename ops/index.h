// Functions that read and write by tensors of indices, and one that makes them.
//
// Indices have any integer dtype. A negative one counts from the end, and one out of range is an error.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// The entries of `x` along `axis` that `indices` names. In the result, the shape of `indices` replaces that axis:
// Take(table [n, width], ids [batch, time]) is [batch, time, width].
Tensor Take(const Tensor& x, const Tensor& indices, int64_t axis = 0);

// For axis 1, result[i, j] = x[i, indices[i, j]]. `indices` has the rank of `x`, and gives the result its shape.
Tensor TakeAlongAxis(const Tensor& x, const Tensor& indices, int64_t axis);

// For axis 1, `x` with updates[i, j] added to x[i, indices[i, j]]. Repeated indices add up.
Tensor ScatterAdd(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);

struct SortOptions {
  int64_t axis = -1;
  bool descending = false;
};

// The i64 indices that would sort `x`. Equal elements keep their order, and NaN counts as the greatest.
Tensor ArgSort(const Tensor& x, const SortOptions& options = {});

}  // namespace spool
