// Resampling of images and signals.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

enum class ResizeMode : uint8_t {
  // Entry i copies entry Floor(i * old size / new size).
  kNearest,
  // Linear along each axis, between the centres of the entries: bilinear for an image. For floating dtypes and u8.
  kLinear,
};

struct ResizeOptions {
  ResizeMode mode = ResizeMode::kNearest;
};

// Gives x [batch, channel, spatial...] the spatial sizes in `size`, which has one entry for each axis or one for all.
Tensor Resize(const Tensor& x, const Dims& size, const ResizeOptions& options = {});

}  // namespace spool
