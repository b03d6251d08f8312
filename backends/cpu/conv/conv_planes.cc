// Convolution of each of a few planes alone, with a stride of 1, as a blur is.
//
// A padded plane is taken for one long row, so that a vector has neighbouring pixels. The sums that fall on the padding
// are dropped.
#include <spool/backends/cpu/conv/convolution.h>
#include <spool/base/message.h>

#include <algorithm>
#include <cstring>

namespace spool::internal {
namespace {

// Most lines are too short to pay for a call of memcpy.
template <class T>
void CopyLine(const T* from, int64_t count, T* to) {
  constexpr int64_t kPiece = 16 / sizeof(T);
  if (count < kPiece || count > 32) return void(std::copy_n(from, count, to));
  for (int64_t i = 0; i < count; i += kPiece) {
    const int64_t at = std::min(i, count - kPiece);
    std::memcpy(to + at, from + at, 16);
  }
}

}  // namespace

bool SuitsPlanes(const CpuKernelCall& call, const Convolution& conv) {
  const Stencil& stencil = conv.stencil;
  const bool row_major = call.input(0).dense() && call.output().dense();
  const int64_t span = stencil.origins.back() + 1;
  return conv.sources == 1 && conv.results == 1 && conv.unit_stride && row_major && span >= 64 && conv.groups < 8 &&
         span <= 4 * stencil.pixels();
}

template <class T>
absl::Status ConvolvePlanes(const CpuKernelCall& call, const Convolution& conv) {
  const CpuDevice& device = call.device();
  const FloatKernels<T>& simd = device.simd().of<T>();
  const Stencil& stencil = conv.stencil;
  const ConvOperands<T> operands(call);
  const int64_t planes = conv.images * conv.groups;
  const int64_t vectors = DivideUp(stencil.origins.back() + 1, simd.lanes);
  const int tasks = device.TasksFor(planes, vectors * (conv.taps + 8) * 4);
  const Scratch<T> padded(device, tasks, stencil.padded_size + simd.lanes);
  const Scratch<T> sums(device, tasks, vectors * simd.lanes);
  const Scratch<T> weights(device, tasks, (conv.taps + 1) * simd.lanes);
  for (const absl::Status& status : {padded.status(), sums.status(), weights.status()}) SPOOL_RETURN_IF_ERROR(status);
  constexpr int64_t kAtOnce = 128;
  int64_t origins[kAtOnce];
  int64_t places[kAtOnce];
  for (int64_t i = 0; i < kAtOnce; ++i) {
    origins[i] = i * simd.lanes;
    places[i] = i;
  }

  device.Spread(tasks, planes, [&](int task, int64_t begin, int64_t end) {
    std::fill_n(padded[task], stencil.padded_size + simd.lanes, T{0});
    T* const bias = weights[task] + conv.taps * simd.lanes;
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t channel = plane % conv.groups;
      const T scale = operands.scale != nullptr ? operands.scale[channel] : 1;
      for (int64_t tap = 0; tap < conv.taps; ++tap)
        std::fill_n(weights[task] + tap * simd.lanes, simd.lanes,
                    operands.weights[channel * conv.taps + stencil.weights[tap]] * scale);
      std::fill_n(bias, simd.lanes, operands.bias != nullptr ? operands.bias[channel] : 0);
      const T* const source = call.in<T>(0) + plane * stencil.source_size;
      stencil.ForEachLine(
          [&](int64_t at, int64_t place, int64_t count) { CopyLine(source + at, count, padded[task] + place); });
      for (int64_t first = 0; first < vectors; first += kAtOnce) {
        simd.weigh_windows({padded[task] + first * simd.lanes, origins, std::min(kAtOnce, vectors - first),
                            stencil.offsets.data(), conv.taps, 1},
                           weights[task], bias, places, sums[task] + first * simd.lanes);
      }
      const int64_t first = plane * stencil.pixels();
      for (int64_t pixel = 0, width = conv.along[2].results; pixel < stencil.pixels(); pixel += width)
        CopyLine(sums[task] + stencil.origins[pixel], width, call.out<T>() + first + pixel);
      operands.Finish(simd, call.out<T>(), first, 1, stencil.pixels(), stencil.pixels());
    }
  });
  return absl::OkStatus();
}

template absl::Status ConvolvePlanes<float>(const CpuKernelCall&, const Convolution&);
template absl::Status ConvolvePlanes<double>(const CpuKernelCall&, const Convolution&);

}  // namespace spool::internal
