#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/windows.h>

namespace spool::internal::cuda {
namespace {

// Calls visit(window, tap) for each window that has a tap on `pixel`.
template <class Visit>
SPOOL_DEVICE void ForEachWindowOver(const Geometry& geometry, int64_t pixel, const Visit& visit) {
  const auto along = [](const WindowAxis& axis, int64_t source, const auto& found) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t start = source + axis.padding - tap * axis.dilation;
      if (start >= 0 && start % axis.stride == 0 && start / axis.stride < axis.output) found(start / axis.stride, tap);
    }
  };
  const WindowAxis& high = geometry.axes[1];
  const WindowAxis& wide = geometry.axes[2];
  along(geometry.axes[0], pixel / wide.input / high.input, [&](int64_t z, int64_t tap_z) {
    along(high, pixel / wide.input % high.input, [&](int64_t y, int64_t tap_y) {
      along(wide, pixel % wide.input, [&](int64_t x, int64_t tap_x) {
        visit((z * high.output + y) * wide.output + x, (tap_z * high.kernel + tap_y) * wide.kernel + tap_x);
      });
    });
  });
}

// Negative in the padding.
SPOOL_DEVICE int64_t PixelUnder(const Geometry& geometry, int64_t window, int64_t tap) {
  int64_t pixel = 0;
  int64_t step = 1;
#pragma unroll
  for (int i = kMaxSpatialAxes - 1; i >= 0; --i) {
    const WindowAxis& axis = geometry.axes[i];
    const int64_t source = axis.Source(window % axis.output, tap % axis.kernel);
    if (!axis.Inside(source)) return -1;
    pixel += source * step;
    step *= axis.input;
    window /= axis.output;
    tap /= axis.kernel;
  }
  return pixel;
}

template <class T>
SPOOL_DEVICE void PoolMaximum(const PoolParams& p, int64_t position) {
  const Window window(p.geometry.axes, position % p.geometry.windows);
  const int64_t plane = position / p.geometry.windows * p.geometry.pixels;
  int64_t place = window.first();
  T best = window.size() > 0 ? Load<T>(p.input, plane + place) : ScalarOf<T>(p.lowest);
  window.ForEach([&](int64_t pixel) {
    const T value = Load<T>(p.input, plane + pixel);
    if (!(best < value) && value == value) return;
    best = value;
    place = pixel;
  });
  Store(p.output, position, best);
  static_cast<int64_t*>(p.places.data)[Offset(p.places, position)] = place;
}

SPOOL_DEVICE int64_t Divisor(const PoolParams& p, const Window& window) {
  return p.count_padding ? window.padded_size() : window.size();
}

template <class T>
SPOOL_KERNEL Pool(const PoolParams __grid_constant__ p) {
  const Geometry& geometry = p.geometry;
  const int64_t in_plane = p.op == PoolOp::kMax || p.op == PoolOp::kAverage ? geometry.windows : geometry.pixels;
  SPOOL_FOR_EACH_THREAD(thread, p.count) {
    const int64_t site = thread / p.interleaved;
    const int64_t plane = site / in_plane * p.interleaved + thread % p.interleaved;
    const int64_t at = site % in_plane;
    if (p.op == PoolOp::kMax) {
      PoolMaximum<T>(p, plane * in_plane + at);
    } else if constexpr (std::is_floating_point_v<T>) {
      T sum = 0;
      if (p.op == PoolOp::kAverage) {
        const Window window(geometry.axes, at);
        Total<T> total = Total<T>::Empty();
        window.ForEach([&](int64_t pixel) { total.Add(Load<T>(p.input, plane * geometry.pixels + pixel), 0); });
        sum = total.Over(Divisor(p, window));
      } else {
        ForEachWindowOver(geometry, at, [&](int64_t window, int64_t) {
          const int64_t position = plane * geometry.windows + window;
          if (p.op == PoolOp::kAverageGrad) {
            sum += Load<T>(p.input, position) / static_cast<T>(Divisor(p, Window(geometry.axes, window)));
          } else if (Load<int64_t>(p.places, position) == at) {
            sum += Load<T>(p.input, position);
          }
        });
      }
      Store(p.output, plane * in_plane + at, sum);
    }
  }
}

template <class T>
SPOOL_KERNEL Patch(const PatchParams __grid_constant__ p) {
  const Geometry& geometry = p.geometry;
  const int64_t columns = p.examples * geometry.windows;
  if (p.transposed) {
    SPOOL_FOR_EACH_THREAD(position, p.examples * p.channels * geometry.pixels) {
      const int64_t plane = position / geometry.pixels;
      const int64_t first = plane % p.channels * geometry.taps * columns + plane / p.channels * geometry.windows;
      T sum = 0;
      ForEachWindowOver(geometry, position % geometry.pixels, [&](int64_t window, int64_t tap) {
        sum += Load<T>(p.patches, first + tap * columns + window);
      });
      Store(p.images, position, sum);
    }
    return;
  }
  SPOOL_FOR_EACH_THREAD(position, p.channels * geometry.taps * columns) {
    const int64_t row = position / columns;
    const int64_t plane = position % columns / geometry.windows * p.channels + row / geometry.taps;
    const int64_t pixel = PixelUnder(geometry, position % geometry.windows, row % geometry.taps);
    Store(p.patches, position, pixel >= 0 ? Load<T>(p.images, plane * geometry.pixels + pixel) : 0);
  }
}

}  // namespace

Kernel<PoolParams> PoolKernel(DType dtype) { return SPOOL_ANY_ENTRY(Pool, dtype); }
Kernel<PatchParams> PatchKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(Patch, dtype); }

}  // namespace spool::internal::cuda
