// Functions that read and write by tensors of indices. These have any integer dtype, and one out of range is an error.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// The entries of `x` along `axis` that `indices` names; a negative one counts from the end. In the result, the shape of
// `indices` replaces that axis: Take(table [n, width], ids [batch, time]) is [batch, time, width].
Tensor Take(const Tensor& x, const Tensor& indices, int64_t axis = 0);

// For axis 1, result[i, j] = x[i, indices[i, j]]. `indices` has the rank of `x`, and gives the result its shape.
Tensor TakeAlongAxis(const Tensor& x, const Tensor& indices, int64_t axis);

// For axis 1, `x` with updates[i, j] written to x[i, indices[i, j]]. Of repeated indices the last wins, and it alone
// gets the gradient.
Tensor Scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);
// The same, but the updates are added, repeated ones too.
Tensor ScatterAdd(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);

// Adds a last axis of size `depth`, with a 1 at each index and zeros elsewhere.
Tensor OneHot(const Tensor& indices, int64_t depth, DType dtype = DType::kF32);

namespace internal {

// Take along the first axis, where a negative index is an error.
Tensor TakeFromFront(const Tensor& x, const Tensor& indices);

}  // namespace internal
}  // namespace spool
