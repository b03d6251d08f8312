// Max and average pooling, and the transpose of the latter.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/ops/attributes.h>
#include <spool/ops/windows.h>

#include <algorithm>
#include <limits>

namespace spool::internal {
namespace {

// Calls visit(window, offset of its plane in the unpooled tensor, its position in the pooled one). The windows of one
// plane are visited in order, on one thread.
template <class Visit>
void ForEachWindow(const CpuKernelCall& call, const StridedHandle& unpooled, const Visit& visit) {
  Windows windows;
  windows.Resolve(unpooled.shape(), call.attr(attr::kKernelSize), call.attrs()).IgnoreError();  // Checked before.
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
  WithArithmeticType(call.output().dtype(), [&]<class T>(T) { MaxPool<T>(call); });
  return absl::OkStatus();
}

absl::Status AvgPoolKernel(const CpuKernelCall& call) {
  WithFloatType(call.output().dtype(), [&]<class T>(T) { AvgPool<T>(call); });
  return absl::OkStatus();
}

}  // namespace spool::internal
