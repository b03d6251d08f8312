// Convolution over 1, 2 or 3 spatial axes.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// A list has one entry for each spatial axis, or one for all of them.
struct ConvOptions {
  Dims stride = 1;
  // Zeros added at both ends.
  Dims padding = 0;
  Dims dilation = 1;
  // Splits the input and the output channels into this many groups, which are convolved apart.
  int64_t groups = 1;
};

// Slides weight [out, in / groups, kernel...] over x [batch, in, spatial...], giving [batch, out, spatial...]. As is
// usual in neural networks, the kernel is not flipped.
Tensor Conv(const Tensor& x, const Tensor& weight, const ConvOptions& options = {});
// The same, plus a bias [out], which may be undefined.
Tensor Conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options = {});

}  // namespace spool
