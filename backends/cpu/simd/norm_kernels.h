// What the inner loops of normalisation work on.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace spool::internal {

// Elements that share their statistics: `runs` runs of `length`, which start `stride` apart.
template <class T>
struct NormGroup {
  const T* x = nullptr;
  // The weight of the group's first channel.
  const T* weight = nullptr;
  bool centre = true;
  double eps = 0;
  int64_t runs = 0;
  int64_t length = 0;
  int64_t stride = 0;
  // How the channel advances: with each element, or else by this much with each run.
  bool channel_per_element = false;
  int64_t channel_step = 0;
};

// An element's normal value is (x * scale + shift) * factor + offset, in its own dtype. The scale is a power of two
// that keeps each step in range, and the offset has what rounding took from the mean.
struct Standardiser {
  // The variance has eps in it.
  static Standardiser ForF32(double mean, double variance) {
    Standardiser s;
    if (std::abs(mean) > 0x1p100 || variance < 0x1p-100 || variance > 0x1p100) [[unlikely]] {
      const double size = std::max(std::sqrt(variance), std::abs(mean) * 0x1p-100);
      s.scale = std::ldexp(1.0, -std::clamp(std::ilogb(size), -126, 126));
    }
    s.shift = -static_cast<double>(static_cast<float>(mean * s.scale));
    s.factor = 1 / (std::sqrt(variance) * s.scale);
    if (variance > 0) s.factor = std::min<double>(s.factor, std::numeric_limits<float>::max());
    s.offset = -(mean * s.scale + s.shift) * s.factor;
    return s;
  }

  double scale = 1;
  double shift = 0;
  double factor = 1;
  double offset = 0;
};

// Dense rows of f32 with a channel in each column. Any other array of elements lies as x does.
struct ChannelColumns {
  // The parts of a table, each of which has an entry for each channel.
  enum Part : int { kScale, kShift, kFactor, kOffset, kAddendFactor, kNumParts };

  const float* part(Part which) const { return table + which * channels; }

  const float* x;
  int64_t rows;
  int64_t channels;
  const float* table = nullptr;
};

// A cotangent that is g + second, or zero where the mask is. Those two may be null. With either, it goes to `stored`.
struct MaskedCotangent {
  const float* g;
  const float* second = nullptr;
  const float* mask = nullptr;
  float* stored = nullptr;
};

struct ColumnKernels {
  // Adds each column's deviations from its origin to sums[channel], and their squares to sums[channels + channel].
  void (*measure)(const ChannelColumns& columns, const float* origins, double* sums);
  // Likewise adds the cotangents, and their products with the normal values.
  void (*correlate)(const ChannelColumns& columns, const MaskedCotangent& cotangent, float* sums);
  // The table's map, plus any addend times its factor, and then Relu if asked. The result may be the addend.
  void (*apply)(const ChannelColumns& columns, const float* addend, bool relu, float* result);
};

}  // namespace spool::internal
