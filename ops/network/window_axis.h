// Where the windows of a convolution or a pooling lie. It is all constexpr, so that CUDA kernels can use it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace spool::internal {

inline constexpr int kMaxSpatialAxes = 3;

struct WindowAxis {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t output = 1;

  // Where in the input tap `tap` of window `position` lies. It may be in the padding.
  constexpr int64_t Source(int64_t position, int64_t tap) const { return position * stride - padding + tap * dilation; }
  constexpr bool Inside(int64_t source) const { return source >= 0 && source < input; }
};

using WindowAxes = std::array<WindowAxis, kMaxSpatialAxes>;

// The part of one window, along one axis, that lies in the input.
struct WindowReach {
  WindowReach() = default;
  constexpr WindowReach(const WindowAxis& axis, int64_t position) {
    const int64_t origin = axis.Source(position, 0);
    const auto taps_before = [&](int64_t limit) {
      return std::clamp<int64_t>((limit - origin + axis.dilation - 1) / axis.dilation, 0, axis.kernel);
    };
    first = origin + taps_before(0) * axis.dilation;
    count = taps_before(axis.input) - taps_before(0);
    padded_count = taps_before(axis.input + axis.padding);
  }

  int64_t first = 0;
  int64_t count = 0;
  int64_t padded_count = 0;
};

// One output position's window. It is the same in every plane.
class Window {
 public:
  Window() = default;
  constexpr Window(const WindowAxes& axes, int64_t position) {
    const auto& [deep, high, wide] = axes;
    const WindowReach z(deep, position / wide.output / high.output);
    const WindowReach y(high, position / wide.output % high.output);
    const WindowReach x(wide, position % wide.output);
    counts_ = {z.count, y.count, x.count};
    steps_ = {deep.dilation * high.input * wide.input, high.dilation * wide.input, wide.dilation};
    padded_size_ = z.padded_count * y.padded_count * x.padded_count;
    if (size() > 0) first_ = (z.first * high.input + y.first) * wide.input + x.first;
  }

  constexpr int64_t first() const { return first_; }
  constexpr int64_t size() const { return counts_[0] * counts_[1] * counts_[2]; }
  constexpr int64_t padded_size() const { return padded_size_; }

  // Calls `visit` with each offset in the plane, in row-major order.
  template <class Visit>
  constexpr void ForEach(const Visit& visit) const {
    for (int64_t z = 0; z < counts_[0]; ++z) {
      for (int64_t y = 0; y < counts_[1]; ++y) {
        const int64_t row = first_ + z * steps_[0] + y * steps_[1];
        for (int64_t x = 0; x < counts_[2]; ++x) visit(row + x * steps_[2]);
      }
    }
  }

 private:
  int64_t first_ = 0;
  std::array<int64_t, kMaxSpatialAxes> counts_ = {};
  std::array<int64_t, kMaxSpatialAxes> steps_ = {};
  int64_t padded_size_ = 0;
};

}  // namespace spool::internal
