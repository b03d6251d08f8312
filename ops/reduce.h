// Reductions. Without `axes`, they reduce all of them and give a scalar; an empty list reduces nothing.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

struct ReduceOptions {
  // Leave the reduced axes in the result, with size 1.
  bool keep_dims = false;
};

// Floats are added pairwise in f64, so long sums stay accurate. Integers and bools give i64.
Tensor Sum(const Tensor& x);
Tensor Sum(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

// For floating dtypes. The mean of nothing is NaN.
Tensor Mean(const Tensor& x);
Tensor Mean(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

// NaN if there is one. Ties share the gradient evenly. Reducing an empty axis is an error.
Tensor Max(const Tensor& x);
Tensor Max(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});
Tensor Min(const Tensor& x);
Tensor Min(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

// Whether any, or every, element is other than zero. The result is bool, but u8 stays u8, as in PyTorch.
Tensor Any(const Tensor& x);
Tensor Any(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});
Tensor All(const Tensor& x);
Tensor All(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

// The i64 position along `axis` of the first extreme, or of the first NaN.
Tensor ArgMax(const Tensor& x, int64_t axis, const ReduceOptions& options = {});
Tensor ArgMin(const Tensor& x, int64_t axis, const ReduceOptions& options = {});

// Sums over the axes along which a tensor of `shape` would be broadcast to the shape of `x`.
Tensor SumTo(const Tensor& x, const Shape& shape);

namespace internal {
inline constexpr ReduceOptions kKeep{.keep_dims = true};
}  // namespace internal

}  // namespace spool
