// Normalisation layers, as functions.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

struct LayerNormOptions {
  // Added to the variance.
  double eps = 1e-5;
};

// Gives x [..., width] a mean of 0 and a variance of 1 along its last axis, then applies the optional weight [width]
// and bias [width].
Tensor LayerNorm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                 const LayerNormOptions& options = {});

}  // namespace spool
