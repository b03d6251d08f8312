// Depthwise convolution and its gradients. A vector's worth of channels are transposed to lie side by side.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernels/convolution.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/base/message.h>

#include <algorithm>

namespace spool::internal {
namespace {

// So many pixels of a result stay in the first-level cache.
constexpr int64_t kPixelsAtOnce = 256;

// What both passes share: each task's working space, and the padded copy of one image's channels.
template <class T>
struct ChannelBlocks {
  ChannelBlocks(const CpuKernelCall& its_call, const Convolution& its_conv, int64_t jobs_for_a_block)
      : call(its_call),
        conv(its_conv),
        stencil(conv.stencil),
        simd(call.device().simd().of<T>()),
        count(DivideUp(conv.groups, simd.lanes)),
        tasks(call.device().TasksFor(count * jobs_for_a_block,
                                     conv.images / jobs_for_a_block * stencil.pixels() * (conv.taps + 8) * 4)),
        padded(call.device(), tasks, stencil.padded_size * simd.lanes),
        pixels(call.device(), tasks, kPixelsAtOnce * simd.lanes),
        taps(call.device(), tasks, (2 * conv.taps + 1) * simd.lanes) {}

  absl::Status status() const {
    for (const absl::Status& status : {padded.status(), pixels.status()}) SPOOL_RETURN_IF_ERROR(status);
    return taps.status();
  }

  int64_t ChannelsIn(int64_t block) const { return std::min(simd.lanes, conv.groups - block * simd.lanes); }
  int64_t PlaneOf(int64_t image, int64_t block) const { return image * conv.groups + block * simd.lanes; }

  // No line covers the padding, so these zeros last.
  void Start(int task) const { std::fill_n(padded[task], stencil.padded_size * simd.lanes, T{0}); }

  void Load(int task, int64_t image, int64_t block) const {
    const T* const planes = call.in<T>(0) + PlaneOf(image, block) * stencil.source_size;
    stencil.ForEachLine([&](int64_t at, int64_t place, int64_t length) {
      simd.transpose({planes + at, stencil.source_size, ChannelsIn(block), length, padded[task] + place * simd.lanes,
                      simd.lanes, /*padded=*/true});
    });
  }

  const CpuKernelCall& call;
  const Convolution& conv;
  const Stencil& stencil;
  const FloatKernels<T>& simd;
  const int64_t count;
  const int tasks;
  const Scratch<T> padded;
  const Scratch<T> pixels;
  const Scratch<T> taps;
};

}  // namespace

template <class T>
absl::Status ConvolveDepthwise(const CpuKernelCall& call, const Convolution& conv) {
  const ChannelBlocks<T> blocks(call, conv, conv.images);
  SPOOL_RETURN_IF_ERROR(blocks.status());
  const Stencil& stencil = conv.stencil;
  const FloatKernels<T>& simd = blocks.simd;
  const ElementwiseLoop activation = ActivationOf(call);
  const Scratch<int64_t> space(call.device(), 1,
                               DivideUp(stencil.pixels(), kPixelsAtOnce) * PixelOrder::SizeFor(stencil, kPixelsAtOnce));
  SPOOL_RETURN_IF_ERROR(space.status());
  PooledVector<PixelOrder> orders;
  for (int64_t first = 0; first < stencil.pixels(); first += kPixelsAtOnce) {
    orders.emplace_back(stencil, 1, 0, first, std::min(kPixelsAtOnce, stencil.pixels() - first),
                        space[0] + orders.size() * PixelOrder::SizeFor(stencil, kPixelsAtOnce));
  }

  call.device().Spread(blocks.tasks, conv.images * blocks.count, [&](int task, int64_t begin, int64_t end) {
    blocks.Start(task);
    T* const weights = blocks.taps[task];
    T* const by_phase = weights + conv.taps * simd.lanes;
    T* const bias = by_phase + conv.taps * simd.lanes;
    T* const sums = blocks.pixels[task];
    for (int64_t job = begin; job < end; ++job) {
      const int64_t block = job % blocks.count;
      const int64_t channels = blocks.ChannelsIn(block);
      simd.transpose({call.in<T>(1) + block * simd.lanes * conv.taps, conv.taps, channels, conv.taps, weights,
                      simd.lanes, /*padded=*/true});
      for (size_t i = 0; i < stencil.weights.size(); ++i)
        std::copy_n(weights + stencil.weights[i] * simd.lanes, simd.lanes, by_phase + i * simd.lanes);
      std::fill_n(bias, simd.lanes, T{0});
      if (call.num_inputs() == 3) std::copy_n(call.in<T>(2) + block * simd.lanes, channels, bias);
      blocks.Load(task, job / blocks.count, block);

      T* const out = call.out<T>() + blocks.PlaneOf(job / blocks.count, block) * stencil.pixels();
      for (int64_t first = 0; first < stencil.pixels(); first += kPixelsAtOnce) {
        const int64_t count = std::min(kPixelsAtOnce, stencil.pixels() - first);
        const PixelOrder& order = orders[first / kPixelsAtOnce];
        for (int64_t phase = 0; phase < stencil.num_phases(); ++phase) {
          const int64_t tap = stencil.first_taps[phase];
          simd.weigh_windows({blocks.padded[task], order.origins(phase), order.count(phase),
                              stencil.offsets.data() + tap, stencil.first_taps[phase + 1] - tap},
                             by_phase + tap * simd.lanes, bias, order.places(phase), sums);
        }
        if (const void* const input = sums; activation != nullptr) activation(count * simd.lanes, sums, &input);
        simd.transpose({sums, simd.lanes, count, channels, out + first, stencil.pixels()});
      }
    }
  });
  return absl::OkStatus();
}

template <class T>
absl::Status DepthwiseWeightGrad(const CpuKernelCall& call, const Convolution& conv) {
  const ChannelBlocks<T> blocks(call, conv, 1);
  SPOOL_RETURN_IF_ERROR(blocks.status());
  const Stencil& stencil = conv.stencil;
  const FloatKernels<T>& simd = blocks.simd;

  call.device().Spread(blocks.tasks, blocks.count, [&](int task, int64_t begin, int64_t end) {
    blocks.Start(task);
    for (int64_t block = begin; block < end; ++block) {
      T* const sums = blocks.taps[task];
      std::fill_n(sums, conv.taps * simd.lanes, T{0});
      for (int64_t image = 0; image < conv.images; ++image) {
        blocks.Load(task, image, block);
        const T* const cotangents = call.in<T>(1) + blocks.PlaneOf(image, block) * stencil.pixels();
        for (int64_t first = 0; first < stencil.pixels(); first += kPixelsAtOnce) {
          const int64_t count = std::min(kPixelsAtOnce, stencil.pixels() - first);
          simd.transpose({cotangents + first, stencil.pixels(), blocks.ChannelsIn(block), count, blocks.pixels[task],
                          simd.lanes, /*padded=*/true});
          simd.correlate_windows(
              {blocks.padded[task], stencil.origins.data() + first, count, stencil.offsets.data(), conv.taps},
              blocks.pixels[task], sums);
        }
      }
      simd.transpose({sums, simd.lanes, conv.taps, blocks.ChannelsIn(block),
                      call.out<T>() + block * simd.lanes * conv.taps, conv.taps});
    }
  });
  return absl::OkStatus();
}

template absl::Status ConvolveDepthwise<float>(const CpuKernelCall&, const Convolution&);
template absl::Status ConvolveDepthwise<double>(const CpuKernelCall&, const Convolution&);
template absl::Status DepthwiseWeightGrad<float>(const CpuKernelCall&, const Convolution&);
template absl::Status DepthwiseWeightGrad<double>(const CpuKernelCall&, const Convolution&);

}  // namespace spool::internal
