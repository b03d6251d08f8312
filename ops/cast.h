// Functions that keep a tensor's shape and values, and change what it is.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

// Converts each element. A float becomes an integer by truncation: NaN gives 0, and a value out of range gives the
// nearest i32 or i64. Integers wrap. Anything but zero is true. A complex tensor becomes only another, or bool.
Tensor Cast(const Tensor& x, DType dtype);

// A copy of `x` on `device`, such as "cuda:0", or `x` if it is there. Its gradient is copied back.
Tensor ToDevice(const Tensor& x, Device device);

// The value of `x`, as a constant for every derivative.
Tensor StopGradient(const Tensor& x);

namespace internal {

struct CastHints;
Tensor CastWithHints(const Tensor& x, DType dtype, const CastHints& hints);
// ToDevice, or its transpose.
Tensor CopyToDevice(const Tensor& x, Device device, bool transposed);

// f16 and bf16 become f32. A function that is composed of several ops starts with this, and so rounds only once.
inline Tensor Widen(const Tensor& x) { return Cast(x, Widened(x.dtype())); }
// It ends with this, which gives `result` the dtype of `x` if that is floating.
inline Tensor RoundLike(const Tensor& result, const Tensor& x) {
  return IsFloating(x.dtype()) ? Cast(result, x.dtype()) : result;
}
}  // namespace internal

}  // namespace spool
