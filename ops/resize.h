// Resampling of images and signals.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// How Resize finds the values between its input's.
enum class ResizeMode : uint8_t {
  // Entry i copies entry Floor(i * old size / new size).
  kNearest,
  // Linear along each axis, between the centres of the entries: bilinear for an image. For floating dtypes and u8.
  kLinear,
};

struct ResizeOptions {
  // How it interpolates.
  ResizeMode mode = ResizeMode::kNearest;
};

// Gives x [batch, channel, spatial...] the spatial sizes in `size`, which has one entry for each axis or one for all.
Tensor Resize(const Tensor& x, const Dims& size, const ResizeOptions& options = {});

// How GridSample finds the values between its input's.
enum class GridSampleMode : uint8_t { kLinear, kNearest, kCubic };
// What lies beyond the edges.
enum class GridPadding : uint8_t { kZeros, kBorder, kReflection };

struct GridSampleOptions {
  // How it interpolates.
  GridSampleMode mode = GridSampleMode::kLinear;
  // What lies outside the input.
  GridPadding padding = GridPadding::kZeros;
  // Whether -1 and 1 are the centres of the outermost entries, and not their outer edges.
  bool align_corners = false;
};

// Reads x [batch, channel, spatial...] at the points of grid [batch, results..., one for each spatial axis], giving
// [batch, channel, results...]. A point's coordinates run from -1 to 1, and the first is along the last axis.
Tensor GridSample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

namespace internal {
// Keys's kernel for cubic interpolation, at a distance that is not negative.
Tensor CubicWeight(const Tensor& distance, double a = -0.75);
}  // namespace internal

}  // namespace spool
