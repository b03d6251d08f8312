// Linear interpolation in a table.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

// The broken line through `values` [n, ...] at the strictly rising `knots` [n], where n is at least 2, at each of `x`.
// It is level beyond the ends. The result is [x's shape..., ...], and derivatives reach all three.
Tensor Interp(const Tensor& x, const Tensor& knots, const Tensor& values);

}  // namespace spool
