// Normalisation layers, as functions. Each scales by an optional weight, then adds an optional bias. Both have one
// entry for each channel.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

struct NormalizeOptions {
  // Added to the variance.
  double eps = 1e-5;
};

// Gives x [..., channel] a mean of 0 and a variance of 1 along its last axis.
Tensor LayerNorm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                 const NormalizeOptions& options = {});

// The same for x [batch, channel, ...], over each of `groups` runs of channels together with the axes after them.
Tensor GroupNorm(const Tensor& x, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                 const NormalizeOptions& options = {});

// The same for x [batch, channel, ...], over all of each channel. It uses this batch's statistics, and keeps none.
Tensor BatchNorm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                 const NormalizeOptions& options = {});

struct RmsNormOptions {
  // Added to the mean square.
  double eps = 1e-6;
};

// Gives x [..., channel] a mean square of 1 along its last axis.
Tensor RmsNorm(const Tensor& x, const Tensor& weight = {}, const RmsNormOptions& options = {});

}  // namespace spool
