// Pooling over the 1, 2 or 3 spatial axes of [batch, channel, spatial...].
//
// A list in the options has one entry for each spatial axis, or one for all of them.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

struct MaxPoolOptions {
  // The size of a window.
  Dims kernel_size = {};
  // The kernel size, if empty.
  Dims stride = {};
  // At most half the kernel size. The padding is never the maximum.
  Dims padding = 0;
  // The step between the entries of a window.
  Dims dilation = 1;
  // Keep a last window that reaches past the end.
  bool ceil_mode = false;
};

// The greatest element of each window, or NaN if it has one. In a tie, the first gets the gradient.
Tensor MaxPool(const Tensor& x, const MaxPoolOptions& options);

struct AvgPoolOptions {
  // The size of a window.
  Dims kernel_size = {};
  // The kernel size, if empty.
  Dims stride = {};
  // At most half the kernel size.
  Dims padding = 0;
  // Keep a last window that reaches past the end.
  bool ceil_mode = false;
  // Count the padding as zeros in the mean.
  bool count_include_pad = true;
};

// The mean of each window.
Tensor AvgPool(const Tensor& x, const AvgPoolOptions& options);

}  // namespace spool
