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
// gets the gradient. If `x` is given up with std::move, and nothing else refers to it, it is written in place.
Tensor Scatter(Tensor x, const Tensor& indices, const Tensor& updates, int64_t axis);
// The same, but the updates are added, repeated ones too.
Tensor ScatterAdd(Tensor x, const Tensor& indices, const Tensor& updates, int64_t axis);

// How ScatterReduce combines the values that go to one place.
enum class ScatterReduction : uint8_t { kProd, kMax, kMin };
// The same, but each element of `x` is multiplied by its updates, or becomes the greatest or the least of itself and
// them.
Tensor ScatterReduce(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
                     ScatterReduction reduction);

// `length` entries along `axis` from `start`, which is one integer. Unlike Slice's, it can change between the calls of
// a compiled function, and between the examples of a Vmap. Every entry must lie within the axis.
Tensor DynamicSlice(const Tensor& x, int64_t axis, const Tensor& start, int64_t length);

// `x` with `update` in place of such a slice. The update has the dtype and rank of `x`, and broadcasts on the other
// axes. If `x` is given up, it is written in place.
Tensor DynamicUpdateSlice(Tensor x, int64_t axis, const Tensor& start, const Tensor& update);

// Adds a last axis of size `depth`, with a 1 at each index and zeros elsewhere.
Tensor OneHot(const Tensor& indices, int64_t depth, DType dtype = DType::kF32);

namespace internal {

// Take along the first axis, where a negative index is an error.
Tensor TakeFromFront(const Tensor& x, const Tensor& indices);

// `x` with `rows` in place of what Take(x, indices) gives.
Tensor UpdateRows(Tensor x, const Tensor& indices, const Tensor& rows);

// The integers `x` as i64, or an error about `subject` unless they all lie from `low` to `high`, inclusive.
Tensor InRange(const char* subject, const Tensor& x, int64_t low, int64_t high);

}  // namespace internal
}  // namespace spool
