// Convolution over 1, 2 or 3 spatial axes.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// A list has one entry for each spatial axis, or one for all of them.
struct ConvOptions {
  // The step from one window to the next.
  Dims stride = 1;
  // Zeros added at both ends.
  Dims padding = 0;
  // The step between the taps of the kernel.
  Dims dilation = 1;
  // Splits the input and the output channels into this many groups, which are convolved apart.
  int64_t groups = 1;
  // In place of `padding`, as many zeros as keep the spatial sizes. An odd one goes at the end. Needs a stride of 1.
  bool same_padding = false;
};

// Slides weight [out, in / groups, kernel...] over x [batch, in, spatial...], giving [batch, out, spatial...]. As is
// usual in neural networks, the kernel is not flipped.
Tensor Conv(const Tensor& x, const Tensor& weight, const ConvOptions& options = {});
// The same, plus a bias [out], which may be undefined.
Tensor Conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options = {});

struct ConvTransposeOptions {
  // These are the options of the convolution that is transposed.
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  // Added to the end of the result: a strided convolution maps several sizes to one. Less than the stride or dilation.
  Dims output_padding = 0;
};

// The gradient of Conv with respect to its input, as a layer. Spreads x [batch, in, spatial...] through weight
// [in, out / groups, kernel...], giving [batch, out, spatial...].
Tensor ConvTranspose(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options = {});
Tensor ConvTranspose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const ConvTransposeOptions& options = {});

}  // namespace spool
