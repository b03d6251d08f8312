// Max and average pooling, and their gradients. The planes lie side by side, which vectorises any window.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/windows.h>

#include <algorithm>
#include <atomic>
#include <limits>

namespace spool::internal {
namespace {

// How many of the axes before the spatial ones go innermost: the channels, or all if those are few.
int AxesOfPlanes(const Shape& shape, Attrs attrs) {
  constexpr int64_t kFewChannels = 8;
  const int leading = shape.size() - attrs[attr::kKernelSize].size();
  return leading > 0 && shape[leading - 1] >= kFewChannels ? 1 : leading;
}

Axes OrderOfPooling(CpuKernelCall::Arrays, Attrs attrs, const Shape& shape) {
  const int leading = shape.size() - attrs[attr::kKernelSize].size();
  const int outer = leading - AxesOfPlanes(shape, attrs);
  const Axes axes = Axes::Iota(shape.size());
  return axes.First(outer).Then(axes.From(leading)).Then(axes.First(leading).From(outer));
}

// Both ends of a pooling lie as [images, pixels, planes].
class Pooling {
 public:
  Pooling(const CpuKernelCall& call, const Shape& unpooled) : call_(call) {
    windows_.Resolve(unpooled, call.attr(attr::kKernelSize), call.attrs()).IgnoreError();  // Checked before.
    const Shape leading = unpooled.First(unpooled.size() - call.attr(attr::kKernelSize).size());
    planes_ = leading.From(leading.size() - AxesOfPlanes(unpooled, call.attrs())).Product();
    images_ = leading.Product() / planes_;
  }

  int64_t planes() const { return planes_; }
  int64_t unpooled_pixels() const { return windows_.input_size(); }

  // Calls visit(some windows, the start of their image in the unpooled tensor, that of the first in the pooled one). If
  // it `scatters`, the windows of one image are visited in order, on one thread.
  void ForEachWindow(bool scatters, absl::FunctionRef<void(absl::Span<const Window>, int64_t, int64_t)> visit) const {
    constexpr int64_t kAtOnce = 256;
    const int64_t positions = windows_.output_size();
    const auto run = [&](int64_t begin, int64_t end, int64_t first_image, int64_t end_image) {
      Window prepared[kAtOnce];
      for (int64_t first = begin; first < end; first += kAtOnce) {
        const int64_t count = std::min(kAtOnce, end - first);
        for (int64_t i = 0; i < count; ++i) prepared[i] = Window(windows_.axes, first + i);
        for (int64_t image = first_image; image < end_image; ++image) {
          visit(absl::MakeSpan(prepared, count), image * unpooled_pixels() * planes_,
                (image * positions + first) * planes_);
        }
      }
    };
    const int64_t cost = (planes_ + 8) * windows_.taps();
    if (scatters || images_ > positions) {
      call_.device().ParallelFor(images_, positions * cost,
                                 [&](int64_t begin, int64_t end) { run(0, positions, begin, end); });
    } else {
      call_.device().ParallelFor(positions, images_ * cost,
                                 [&](int64_t begin, int64_t end) { run(begin, end, 0, images_); });
    }
  }

 private:
  const CpuKernelCall& call_;
  Windows windows_;
  int64_t images_;
  int64_t planes_;
};

template <class T>
void MaxPool(const CpuKernelCall& call) {
  using Limits = std::numeric_limits<T>;
  const Pooling pooling(call, call.input(0).shape());
  const int64_t planes = pooling.planes();
  pooling.ForEachWindow(/*scatters=*/false, [&](absl::Span<const Window> windows, int64_t image, int64_t position) {
    const T* const in = call.in<T>(0) + image;
    T* maximum = call.out<T>(0) + position;
    int64_t* place = call.out<int64_t>(1) + position;
    if constexpr (std::is_floating_point_v<T>) {
      if (pooling.unpooled_pixels() <= INT32_MAX)
        return call.device().simd().of<T>().max_of_windows(windows, in, planes, maximum, place);
    }
    for (const Window& window : windows) {
      for (int64_t plane = 0; plane < planes; ++plane, ++maximum, ++place) {
        T best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
        *place = window.first();
        window.ForEach([&](int64_t offset) {
          const T value = in[offset * planes + plane];
          const bool wins = value > best || value != value;
          *place = wins ? offset : *place;
          best = wins ? value : best;
        });
        *maximum = best;
      }
    }
  });
}

// Gives false if a place is outside its plane, as one in a graph file can be.
template <class T>
bool MaxPoolGrad(const CpuKernelCall& call) {
  const Pooling pooling(call, call.output().shape());
  const int64_t planes = pooling.planes();
  const int64_t size = pooling.unpooled_pixels() * planes;
  const int64_t pooled_size = call.input(0).size() / (call.output().size() / size);
  std::atomic<bool> inside = true;
  call.device().ParallelFor(call.output().size() / size, size + 4 * pooled_size, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      T* const out = call.out<T>() + image * size;
      std::fill_n(out, size, T{0});
      for (int64_t start = image * pooled_size; start < (image + 1) * pooled_size; start += planes) {
        const T* const g = call.in<T>(0) + start;
        const uint64_t* const places = call.in<uint64_t>(1) + start;
        for (int64_t plane = 0, pixels = pooling.unpooled_pixels(); plane < planes; ++plane) {
          if (places[plane] >= static_cast<uint64_t>(pixels)) [[unlikely]]
            return inside.store(false);
          out[places[plane] * planes + plane] += g[plane];
        }
      }
    }
  });
  return inside;
}

template <class T>
void AvgPool(const CpuKernelCall& call) {
  constexpr int64_t kWidth = 256;
  const bool forward = call.def().id == ops::kAvgPoolId;
  const bool padded = call.attr(attr::kCountIncludePad);
  const Pooling pooling(call, forward ? call.input(0).shape() : call.output().shape());
  const int64_t planes = pooling.planes();
  const T* const in = call.in<T>(0);
  T* const out = call.out<T>();
  if (!forward) std::fill_n(out, call.output().size(), T{0});
  pooling.ForEachWindow(/*scatters=*/!forward, [&](absl::Span<const Window> windows, int64_t image, int64_t position) {
    for (const Window& window : windows) {
      const auto divisor = static_cast<double>(padded ? window.padded_size() : window.size());
      for (int64_t first = 0; first < planes; first += kWidth) {
        const int64_t width = std::min(kWidth, planes - first);
        if (forward) {
          double sums[kWidth];
          std::fill_n(sums, width, 0.0);
          window.ForEach([&](int64_t offset) {
            for (int64_t i = 0; i < width; ++i) sums[i] += in[image + offset * planes + first + i];
          });
          // The rounding of the reciprocal is far below that of f32.
          for (int64_t i = 0; i < width; ++i)
            out[position + first + i] = static_cast<T>(sizeof(T) == 4 ? sums[i] * (1 / divisor) : sums[i] / divisor);
        } else {
          T shares[kWidth];
          for (int64_t i = 0; i < width; ++i) shares[i] = in[position + first + i] / static_cast<T>(divisor);
          window.ForEach([&](int64_t offset) {
            for (int64_t i = 0; i < width; ++i) out[image + offset * planes + first + i] += shares[i];
          });
        }
      }
      position += planes;
    }
  });
}

}  // namespace

constinit const KernelLayout kPoolingLayout{.order = OrderOfPooling, .inputs = 3, .results = 3, .reorders = true};

absl::Status MaxPoolKernel(const CpuKernelCall& call) {
  WithTypeAmong<IsNumeric>(call.output().dtype(), [&]<class T>(T) { MaxPool<T>(call); });
  return absl::OkStatus();
}

absl::Status MaxPoolGradKernel(const CpuKernelCall& call) {
  const bool inside = WithFloatType(call.output().dtype(), [&]<class T>(T) { return MaxPoolGrad<T>(call); });
  return inside ? absl::OkStatus()
                : absl::OutOfRangeError(Text("a position is out of range for ", call.output().spec()));
}

absl::Status AvgPoolKernel(const CpuKernelCall& call) {
  WithFloatType(call.output().dtype(), [&]<class T>(T) { AvgPool<T>(call); });
  return absl::OkStatus();
}

}  // namespace spool::internal
