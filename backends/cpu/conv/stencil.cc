#include <spool/backends/cpu/conv/stencil.h>
#include <spool/base/message.h>

#include <numeric>

namespace spool::internal {
namespace {

// A stencil along one axis.
class AxisReader {
 public:
  AxisReader(const WindowAxis& axis, bool transposed) : axis_(axis), transposed_(transposed) {}

  Stencil::Axis Padding() const {
    const int64_t span = (axis_.kernel - 1) * axis_.dilation;
    if (!transposed_ && axis_.padding == 0) return {axis_.input, 0, axis_.input};
    if (!transposed_) return {axis_.input, axis_.padding, (axis_.output - 1) * axis_.stride + span + 1};
    return {axis_.output, Before(), Before() + (axis_.input - 1 + axis_.padding) / axis_.stride + 2};
  }

  int64_t pixels() const { return transposed_ ? axis_.input : axis_.output; }
  int64_t phases() const { return transposed_ ? std::min(axis_.stride, axis_.input) : 1; }
  int64_t Phase(int64_t pixel) const { return transposed_ ? pixel % axis_.stride : 0; }
  int64_t Origin(int64_t pixel) const { return transposed_ ? pixel / axis_.stride : pixel * axis_.stride; }

  // It is past the last phase if the tap reaches no pixel.
  int64_t PhaseOfTap(int64_t tap) const {
    return transposed_ ? (axis_.Source(0, tap) % axis_.stride + axis_.stride) % axis_.stride : 0;
  }
  int64_t Offset(int64_t tap) const {
    return transposed_ ? Before() + (PhaseOfTap(tap) - axis_.Source(0, tap)) / axis_.stride : tap * axis_.dilation;
  }

 private:
  int64_t Before() const { return std::max<int64_t>(axis_.Source(0, axis_.kernel - 1), 0) / axis_.stride; }

  const WindowAxis& axis_;
  bool transposed_;
};

}  // namespace

absl::Status Stencil::Build(const Windows& windows, bool transposed) {
  const AxisReader deep(windows.axes[0], transposed);
  const AxisReader high(windows.axes[1], transposed);
  const AxisReader wide(windows.axes[2], transposed);
  padding = {deep.Padding(), high.Padding(), wide.Padding()};
  SPOOL_RETURN_IF_ERROR(CheckShape({padding[0].padded, padding[1].padded, padding[2].padded}));
  for (const Axis& axis : padding) {
    source_size *= axis.size;
    padded_size *= axis.padded;
  }
  const auto place = [&](int64_t z, int64_t y, int64_t x) {
    return (z * padding[1].padded + y) * padding[2].padded + x;
  };
  const auto phase = [&](int64_t z, int64_t y, int64_t x) { return (z * high.phases() + y) * wide.phases() + x; };

  // The first line gives the others their pattern.
  const int64_t line = wide.pixels();
  origins.resize(deep.pixels() * high.pixels() * line);
  phases.resize(origins.size());
  for (int64_t x = 0; x < line; ++x) {
    origins[x] = wide.Origin(x);
    phases[x] = wide.Phase(x);
  }
  for (int64_t i = 1; i < deep.pixels() * high.pixels(); ++i) {
    const int64_t origin = place(deep.Origin(i / high.pixels()), high.Origin(i % high.pixels()), 0);
    const int64_t first_phase = phase(deep.Phase(i / high.pixels()), high.Phase(i % high.pixels()), 0);
    for (int64_t x = 0; x < line; ++x) {
      origins[i * line + x] = origin + origins[x];
      phases[i * line + x] = first_phase + phases[x];
    }
  }

  PooledVector<std::array<int64_t, 3>> taps;
  first_taps.resize(deep.phases() * high.phases() * wide.phases() + 1);
  for (int64_t tap = 0; tap < windows.taps(); ++tap) {
    const int64_t x = tap % windows.axes[2].kernel;
    const int64_t y = tap / windows.axes[2].kernel % windows.axes[1].kernel;
    const int64_t z = tap / windows.axes[2].kernel / windows.axes[1].kernel;
    if (deep.PhaseOfTap(z) >= deep.phases() || high.PhaseOfTap(y) >= high.phases() ||
        wide.PhaseOfTap(x) >= wide.phases())
      continue;
    taps.push_back({phase(deep.PhaseOfTap(z), high.PhaseOfTap(y), wide.PhaseOfTap(x)), tap,
                    place(deep.Offset(z), high.Offset(y), wide.Offset(x))});
  }
  std::ranges::sort(taps);
  for (const auto& [its_phase, tap, offset] : taps) {
    ++first_taps[its_phase + 1];
    weights.push_back(tap);
    offsets.push_back(offset);
  }
  std::partial_sum(first_taps.begin(), first_taps.end(), first_taps.begin());
  return absl::OkStatus();
}

PixelOrder::PixelOrder(const Stencil& stencil, int64_t images, int64_t pixel_stride, int64_t first, int64_t count,
                       int64_t* space)
    : origins_(space), places_(space + images * count), ends_(places_ + images * count) {
  const int64_t* const origins = stencil.origins.data() + first;
  const int64_t image_stride = stencil.padded_size * pixel_stride;
  std::fill_n(ends_, stencil.num_phases() + 1, 0);
  if (stencil.num_phases() == 1) {
    ends_[1] = images * count;
    std::iota(places_, places_ + images * count, int64_t{0});
    for (int64_t image = 0; image < images; ++image) {
      std::transform(origins, origins + count, origins_ + image * count,
                     [=](int64_t origin) { return origin * pixel_stride + image * image_stride; });
    }
    return;
  }
  // A counting sort, in which the entry after a phase's own goes from its start to its end.
  const int64_t* const phases = stencil.phases.data() + first;
  for (int64_t i = 0; i < count; ++i) ends_[phases[i] + 1] += images;
  std::exclusive_scan(ends_ + 1, ends_ + stencil.num_phases() + 1, ends_ + 1, int64_t{0});
  for (int64_t image = 0; image < images; ++image) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = ends_[phases[i] + 1]++;
      origins_[at] = origins[i] * pixel_stride + image * image_stride;
      places_[at] = image * count + i;
    }
  }
}

}  // namespace spool::internal
