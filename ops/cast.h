// Functions that keep a tensor's shape and values, and change what it is.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

// Converts each element. A float becomes an integer by truncation: NaN gives 0, and a value out of range gives the
// nearest i32 or i64. Integers wrap. Anything but zero is true.
Tensor Cast(const Tensor& x, DType dtype);

// The value of `x`, as a constant for every derivative.
Tensor StopGradient(const Tensor& x);

}  // namespace spool
