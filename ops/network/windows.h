// The geometry of a window that slides over 1 to 3 spatial axes, as in convolution and pooling.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/shape.h>
#include <spool/ops/network/window_axis.h>

#include <absl/status/status.h>

#include <cstdint>

namespace spool::internal {

// Depth, height and width. Those that an op does not have are of size 1.
struct Windows {
  // Takes the last kernel.size() axes of `input`. The attributes give stride and padding, and may give dilation and
  // ceil_mode.
  absl::Status Resolve(const Shape& input, const Dims& kernel, Attrs attrs);

  int64_t input_size() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_size() const { return axes[0].output * axes[1].output * axes[2].output; }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }

  WindowAxes axes;
  Shape output;
};

// There must be `count` values, from `least` to 2^30.
absl::Status CheckWindowOption(const char* name, const Dims& values, int count, int64_t least);

// An option with one entry stands for that entry on each of `count` axes.
Dims ForEachSpatialAxis(const Dims& option, int count);

}  // namespace spool::internal
