// Max and average pooling, and the transpose of the latter.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/windows.h>

#include <algorithm>
#include <bit>
#include <limits>

namespace spool::internal {
namespace {

Windows WindowsOver(const CpuKernelCall& call, const StridedHandle& unpooled) {
  Windows windows;
  windows.Resolve(unpooled.shape(), call.attr(attr::kKernelSize), call.attrs()).IgnoreError();  // Checked before.
  return windows;
}

// Calls visit(window, offset of its plane in the unpooled tensor, its position in the pooled one). The windows of one
// plane are visited in order, on one thread.
template <class Visit>
void ForEachWindow(const CpuKernelCall& call, const StridedHandle& unpooled, const Visit& visit) {
  const Windows windows = WindowsOver(call, unpooled);
  const int64_t input_size = windows.input_size();
  const int64_t positions = windows.output_size();
  call.device().ParallelFor(unpooled.size() / input_size, 8 * positions * windows.taps(),
                            [&](int64_t begin, int64_t end) {
                              constexpr int64_t kWindowsAtOnce = 256;
                              Window prepared[kWindowsAtOnce];
                              for (int64_t first = 0; first < positions; first += kWindowsAtOnce) {
                                const int64_t count = std::min(kWindowsAtOnce, positions - first);
                                for (int64_t i = 0; i < count; ++i) prepared[i] = Window(windows.axes, first + i);
                                for (int64_t plane = begin; plane < end; ++plane) {
                                  for (int64_t i = 0; i < count; ++i) {
                                    visit(prepared[i], plane * input_size, plane * positions + first + i);
                                  }
                                }
                              }
                            });
}

template <class T>
void MaxPool(const CpuKernelCall& call) {
  using Limits = std::numeric_limits<T>;
  const T* in = call.in<T>(0);
  T* maxima = call.out<T>(0);
  auto* places = call.out<int64_t>(1);
  ForEachWindow(call, call.input(0), [=](const Window& window, int64_t plane, int64_t position) {
    T best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    int64_t place = window.first();
    window.ForEach([&](int64_t offset) {
      const T value = in[plane + offset];
      if (value != value) [[unlikely]] {
        best = value;
        place = offset;
      }
      // Which element wins cannot be predicted, so this is arithmetic rather than a branch.
      place += (offset - place) & -static_cast<int64_t>(value > best);
      best = std::max(best, value);
    });
    maxima[position] = best;
    places[position] = place;
  });
}

// A vector's worth of planes are transposed to lie side by side, which vectorises any window.
template <class T>
absl::Status MaxPoolInLanes(const CpuKernelCall& call, const Windows& geometry) {
  using Place = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  constexpr int64_t kAtOnce = 128;
  const CpuDevice& device = call.device();
  const FloatKernels<T>& simd = device.simd().of<T>();
  const int64_t size = geometry.input_size();
  const int64_t positions = geometry.output_size();
  const int64_t planes = call.input(0).size() / size;
  const int64_t blocks = (planes + simd.lanes - 1) / simd.lanes;
  const int tasks = device.TasksFor(blocks, 8 * (size + positions * geometry.taps()));
  const Scratch<Window> windows(device, 1, positions);
  const Scratch<T> scratch(device, tasks, (size + 3 * kAtOnce) * simd.lanes);
  for (const absl::Status& status : {windows.status(), scratch.status()}) SPOOL_RETURN_IF_ERROR(status);
  for (int64_t i = 0; i < positions; ++i) windows[0][i] = Window(geometry.axes, i);

  device.Spread(tasks, blocks, [&](int task, int64_t begin, int64_t end) {
    T* const maxima = scratch[task];
    T* const places = maxima + kAtOnce * simd.lanes;
    T* const by_plane = places + kAtOnce * simd.lanes;
    T* const source = by_plane + kAtOnce * simd.lanes;
    for (int64_t plane = begin * simd.lanes; plane < std::min(end * simd.lanes, planes); plane += simd.lanes) {
      const int64_t lanes = std::min(simd.lanes, planes - plane);
      simd.transpose({call.in<T>(0) + plane * size, size, lanes, size, source, simd.lanes, /*padded=*/true});
      for (int64_t first = 0; first < positions; first += kAtOnce) {
        const int64_t count = std::min(kAtOnce, positions - first);
        simd.max_of_windows({windows[0] + first, static_cast<size_t>(count)}, source, maxima, places);
        simd.transpose({maxima, simd.lanes, count, lanes, call.out<T>(0) + plane * positions + first, positions});
        simd.transpose({places, simd.lanes, count, lanes, by_plane, kAtOnce});
        for (int64_t lane = 0; lane < lanes; ++lane) {
          const T* const bits = by_plane + lane * kAtOnce;
          std::transform(bits, bits + count, call.out<int64_t>(1) + (plane + lane) * positions + first,
                         [](const T& place) { return std::bit_cast<Place>(place); });
        }
      }
    }
  });
  return absl::OkStatus();
}

template <class T>
void AvgPool(const CpuKernelCall& call) {
  const T* in = call.in<T>(0);
  T* out = call.out<T>();
  const auto divisor = [padded = call.attr(attr::kCountIncludePad)](const Window& window) {
    return static_cast<double>(padded ? window.padded_size() : window.size());
  };
  if (call.def().id == ops::kAvgPoolId) {
    return ForEachWindow(call, call.input(0), [&](const Window& window, int64_t plane, int64_t position) {
      double sum = 0;
      window.ForEach([&](int64_t offset) { sum += in[plane + offset]; });
      out[position] = static_cast<T>(sum / divisor(window));
    });
  }
  std::fill_n(out, call.output().size(), T{0});
  ForEachWindow(call, call.output(), [&](const Window& window, int64_t plane, int64_t position) {
    const auto share = static_cast<T>(in[position] / divisor(window));
    window.ForEach([&](int64_t offset) { out[plane + offset] += share; });
  });
}

}  // namespace

absl::Status MaxPoolKernel(const CpuKernelCall& call) {
  const Windows windows = WindowsOver(call, call.input(0));
  const bool many_planes = call.input(0).size() >= 4 * windows.input_size();
  if (IsFloating(call.output().dtype()) && many_planes && windows.input_size() <= INT32_MAX) {
    return WithFloatType(call.output().dtype(), [&]<class T>(T) { return MaxPoolInLanes<T>(call, windows); });
  }
  WithArithmeticType(call.output().dtype(), [&]<class T>(T) { MaxPool<T>(call); });
  return absl::OkStatus();
}

absl::Status AvgPoolKernel(const CpuKernelCall& call) {
  WithFloatType(call.output().dtype(), [&]<class T>(T) { AvgPool<T>(call); });
  return absl::OkStatus();
}

}  // namespace spool::internal
