// Functions that rearrange a tensor's axes. They share its memory, apart from a Reshape that strides cannot express.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// The same elements in row-major order, in another shape. One size may be -1, for whatever is left.
Tensor Reshape(const Tensor& x, const Shape& shape);
// Merges the axes from `start` to `end`, both included.
Tensor Flatten(const Tensor& x, int64_t start = 0, int64_t end = -1);
// Removes `axis` if its size is 1.
Tensor Squeeze(const Tensor& x, int64_t axis);
// Inserts an axis of size 1, which becomes `axis` of the result.
Tensor Unsqueeze(const Tensor& x, int64_t axis);

// Axis i of the result is axes[i] of `x`.
Tensor Permute(const Tensor& x, const Axes& axes);
// Swaps two axes.
Tensor Transpose(const Tensor& x, int64_t a = -2, int64_t b = -1);
// Makes axis `from` the result's axis `to`, and keeps the others in order.
Tensor MoveAxis(const Tensor& x, int64_t from, int64_t to);

// Repeats `x` along new leading axes and along those of size 1. A size of -1 keeps that of `x`.
Tensor BroadcastTo(const Tensor& x, const Shape& shape);

}  // namespace spool
