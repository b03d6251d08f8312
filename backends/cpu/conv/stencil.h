// Stencil: where the windows of a convolution, or of its transpose, lie in a padded copy of what it reads.
#pragma once

#include <spool/base/pool.h>
#include <spool/ops/network/windows.h>

#include <absl/types/span.h>

#include <algorithm>
#include <array>

namespace spool::internal {

// The result at a pixel sums the source at origins[pixel] + offsets[i], for each tap i of that pixel's phase. A
// convolution has one phase. Its transpose has one for each place within a stride, since other taps reach each.
struct Stencil {
  // It fails if the padded copy would be too large.
  absl::Status Build(const Windows& windows, bool transposed);

  // Calls copy(from, to, count) for each line of the source that the windows reach. The rest of the copy is zeros.
  template <class Copy>
  void ForEachLine(const Copy& copy) const {
    const auto& [deep, high, wide] = padding;
    if (!pads()) return copy(0, 0, source_size);
    for (int64_t z = 0; z < deep.kept(); ++z) {
      for (int64_t y = 0; y < high.kept() && wide.kept() > 0; ++y) {
        copy((z * high.size + y) * wide.size,
             ((z + deep.before) * high.padded + y + high.before) * wide.padded + wide.before, wide.kept());
      }
    }
  }

  bool pads() const {
    return std::ranges::any_of(padding, [](const Axis& axis) { return axis.before > 0 || axis.padded != axis.size; });
  }
  int64_t pixels() const { return std::ssize(origins); }
  int64_t num_phases() const { return std::ssize(first_taps) - 1; }

  struct Axis {
    int64_t kept() const { return std::clamp<int64_t>(padded - before, 0, size); }

    int64_t size;
    int64_t before;
    int64_t padded;
  };
  std::array<Axis, kMaxSpatialAxes> padding;
  // Of one channel.
  int64_t source_size = 1;
  int64_t padded_size = 1;

  // By pixel.
  PooledVector<int64_t> origins;
  PooledVector<int64_t> phases;
  // By tap, in the order of their phases: where it reads, and which of the weight's it is.
  PooledVector<int64_t> offsets;
  PooledVector<int64_t> weights;
  // By phase, and one more for the end.
  PooledVector<int64_t> first_taps;
};

// Some pixels of a few images, in the order of their phases. It lives in scratch space.
class PixelOrder {
 public:
  static int64_t SizeFor(const Stencil& stencil, int64_t pixels) { return 2 * pixels + stencil.num_phases() + 1; }

  // The pixels of the padded images lie `pixel_stride` apart.
  PixelOrder(const Stencil& stencil, int64_t images, int64_t pixel_stride, int64_t first, int64_t count,
             int64_t* space);

  int64_t count(int64_t phase) const { return ends_[phase + 1] - ends_[phase]; }
  // For each of those: where its window starts, and its number among all the pixels here.
  const int64_t* origins(int64_t phase) const { return origins_ + ends_[phase]; }
  const int64_t* places(int64_t phase) const { return places_ + ends_[phase]; }

 private:
  int64_t* origins_;
  int64_t* places_;
  int64_t* ends_;
};

}  // namespace spool::internal
