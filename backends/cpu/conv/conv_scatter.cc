// The gradient of a convolution's input, where that has too few channels to fill a vector, as an image has.
//
// A matrix product gives what each window owes to each of its taps, and that is added into a padded copy of the input.
#include <spool/backends/cpu/conv/convolution.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/strided_copy.h>
#include <spool/base/message.h>

#include <algorithm>

namespace spool::internal {

template <class T>
absl::Status ScatterInputGrad(const CpuKernelCall& call, const Convolution& forward) {
  const CpuDevice& device = call.device();
  const Stencil& stencil = forward.stencil;
  const int64_t pixels = stencil.pixels();
  const int64_t rows = forward.sources * forward.taps;
  const int64_t channels = forward.source_channels();
  const int64_t chunk = std::min(pixels, kWidestPanel);
  const int64_t planes = forward.images * forward.groups;
  const int tasks = device.TasksFor(planes, GemmCost(rows, pixels, forward.results + 32));
  SPOOL_RETURN_IF_ERROR(CheckShape({forward.sources, stencil.padded_size}));
  const Scratch<T> padded(device, tasks, forward.sources * stencil.padded_size);
  const Scratch<T> shares(device, tasks, rows * chunk);
  const Scratch<T> scratch(device, tasks, GemmScratchSize<T>(rows, chunk, forward.results));
  for (const absl::Status& status : {padded.status(), shares.status(), scratch.status()}) SPOOL_RETURN_IF_ERROR(status);

  const auto add_chunk = [&](int task, int64_t plane, int64_t first, int64_t count) {
    Multiply<T>(device.simd().of<T>(),
                {.m = rows,
                 .n = count,
                 .k = forward.results,
                 .a = {call.in<T>(1) + plane % forward.groups * forward.results * rows, 1, rows},
                 .b = {call.in<T>(0) + (plane / forward.groups * pixels + first) * forward.result_channels() +
                           plane % forward.groups * forward.results,
                       1, forward.result_channels()},
                 .c = shares[task],
                 .c_stride = count},
                scratch[task]);
    const int64_t* const origins = stencil.origins.data() + first;
    const T* share = shares[task];
    for (int64_t channel = 0; channel < forward.sources; ++channel) {
      for (const int64_t offset : stencil.offsets) {
        T* const sums = padded[task] + channel * stencil.padded_size + offset;
        for (int64_t i = 0; i < count; ++i) sums[origins[i]] += *share++;
      }
    }
  };
  device.Spread(tasks, planes, [&](int task, int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      std::fill_n(padded[task], forward.sources * stencil.padded_size, T{0});
      for (int64_t first = 0; first < pixels; first += chunk)
        add_chunk(task, plane, first, std::min(chunk, pixels - first));
      T* const out = call.out<T>() + plane / forward.groups * stencil.source_size * channels +
                     plane % forward.groups * forward.sources;
      const T zero = 0;
      CopyMatrix<T>(device.simd(), stencil.source_size, forward.sources, {&zero, 0, 0}, {out, channels, 1});
      stencil.ForEachLine([&](int64_t at, int64_t place, int64_t count) {
        CopyMatrix<T>(device.simd(), count, forward.sources, {padded[task] + place, 1, stencil.padded_size},
                      {out + at * channels, channels, 1});
      });
    }
  });
  return absl::OkStatus();
}

template absl::Status ScatterInputGrad<float>(const CpuKernelCall&, const Convolution&);
template absl::Status ScatterInputGrad<double>(const CpuKernelCall&, const Convolution&);

}  // namespace spool::internal
