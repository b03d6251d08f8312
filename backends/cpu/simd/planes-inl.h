// Windows over a vector's worth of planes at once, one in each lane: depthwise convolution, and max pooling.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

// Sums in flight.
constexpr int kWindowsAtOnce = 8;

template <class T>
void WeighWindows(const LaneWindows<T>& HWY_RESTRICT w, const T* weights, const T* bias, const int64_t* places,
                  T* sums) {
  using V = Pack<T>;
  for (int64_t first = 0; first < w.count; first += kWindowsAtOnce) {
    // Past the end, the last window is done again.
    const auto window = [&](int i) { return std::min(first + i, w.count - 1); };
    const T* origins[kWindowsAtOnce];
    V totals[kWindowsAtOnce];
    HWY_UNROLL(8) for (int i = 0; i < kWindowsAtOnce; ++i) {
      origins[i] = w.source + w.origins[window(i)] * w.unit;
      totals[i] = V::Load(bias);
    }
    for (int64_t tap = 0; tap < w.taps; ++tap) {
      const V weight = V::Load(weights + tap * V::kLanes);
      const int64_t offset = w.offsets[tap] * w.unit;
      HWY_UNROLL(8)
      for (int i = 0; i < kWindowsAtOnce; ++i) totals[i] = MulAdd(V::Load(origins[i] + offset), weight, totals[i]);
    }
    HWY_UNROLL(8) for (int i = 0; i < kWindowsAtOnce; ++i) totals[i].Store(sums + places[window(i)] * V::kLanes);
  }
}

template <class T>
void CorrelateWindows(const LaneWindows<T>& HWY_RESTRICT w, const T* factors, T* sums) {
  using V = Pack<T>;
  constexpr int kTaps = 9;
  for (int64_t first = 0; first < w.taps; first += kTaps) {
    const T* taps[kTaps];
    V totals[kTaps];
    HWY_UNROLL(9) for (int i = 0; i < kTaps; ++i) {
      taps[i] = w.source + w.offsets[std::min(first + i, w.taps - 1)] * w.unit;
      totals[i] = 0;
    }
    for (int64_t window = 0; window < w.count; ++window) {
      const V factor = V::Load(factors + window * V::kLanes);
      const int64_t origin = w.origins[window] * w.unit;
      HWY_UNROLL(9) for (int i = 0; i < kTaps; ++i) totals[i] = MulAdd(V::Load(taps[i] + origin), factor, totals[i]);
    }
    HWY_UNROLL(9) for (int i = 0; i < kTaps; ++i) {
      T* const sum = sums + (first + i) * V::kLanes;
      if (first + i < w.taps) (V::Load(sum) + totals[i]).Store(sum);
    }
  }
}

template <class T>
HWY_FLATTEN void MaxOfWindows(absl::Span<const Window> windows, const T* source, int64_t planes, T* maxima,
                              int64_t* places) {
  using V = Pack<T>;
  using Bits = hn::RebindToSigned<typename V::Tag>;
  using Place = hn::TFromD<Bits>;
  const auto as_bits = [](int64_t place) HWY_ATTR {
    return V(hn::BitCast(typename V::Tag(), hn::Set(Bits(), static_cast<Place>(place))));
  };
  for (const Window& window : windows) {
    ForEachPack<T>(planes, [&](int64_t plane, int64_t lanes) HWY_ATTR {
      V best = V::Splat(-std::numeric_limits<T>::infinity());
      V place = as_bits(window.first());
      window.ForEach([&](int64_t offset) HWY_ATTR {
        const V value = V::Load(source + offset * planes + plane, lanes);
        const PackMask<T> wins = (best < value) | !(value == value);
        best = Select(wins, value, best);
        place = Select(wins, as_bits(offset), place);
      });
      best.Store(maxima + plane, lanes);
      Place narrow[V::kLanes];
      hn::StoreU(hn::BitCast(Bits(), place.raw), Bits(), narrow);
      std::copy_n(narrow, lanes, places + plane);
    });
    maxima += planes;
    places += planes;
  }
}

template <class T>
void InstallPlanesFor(FloatKernels<T>& kernels) {
  kernels.weigh_windows = WeighWindows<T>;
  kernels.correlate_windows = CorrelateWindows<T>;
  kernels.max_of_windows = MaxOfWindows<T>;
}

void InstallPlanes(SimdKernels& kernels) {
  InstallPlanesFor(kernels.f32);
  InstallPlanesFor(kernels.f64);
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
