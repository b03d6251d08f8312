// Convolution and its two gradients, as matrix products that never build the matrix of patches.
//
// The product's left operand is read straight from a padded copy of a few images, through the offsets of a Stencil. Its
// columns are the channels of the result, which is transposed into place a chunk at a time.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/convolution.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/kernels/filter_blocks.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

// A part of one image, or a few whole ones.
struct Chunk {
  int64_t first_image;
  int64_t images;
  int64_t first_pixel;
  int64_t pixels;
};

// Cuts the pixels of all the images into chunks of at most `wanted`.
class Chunks {
 public:
  Chunks(const Convolution& conv, int64_t wanted)
      : images_(conv.images),
        pixels_(conv.stencil.pixels()),
        images_in_one_(EvenPiece(images_, std::max<int64_t>(wanted / pixels_, 1))),
        pixels_in_one_(std::min(RoundedUp(EvenPiece(pixels_, wanted), 4 * kGemmTileRows), pixels_)),
        in_an_image_(DivideUp(pixels_, pixels_in_one_)) {}

  int64_t count() const { return DivideUp(images_, images_in_one_) * in_an_image_; }
  int64_t max_images() const { return images_in_one_; }
  int64_t max_pixels() const { return images_in_one_ * pixels_in_one_; }

  Chunk operator[](int64_t i) const {
    const int64_t image = i / in_an_image_ * images_in_one_;
    const int64_t pixel = i % in_an_image_ * pixels_in_one_;
    return {image, std::min(images_in_one_, images_ - image), pixel, std::min(pixels_in_one_, pixels_ - pixel)};
  }

 private:
  int64_t images_;
  int64_t pixels_;
  int64_t images_in_one_;
  int64_t pixels_in_one_;
  int64_t in_an_image_;
};

// Each task's padded copy of one group of the images of a chunk.
template <class T>
class PaddedSource {
 public:
  PaddedSource(const CpuKernelCall& call, const Convolution& conv, const Chunks& chunks, int tasks)
      : conv_(conv),
        source_(call.in<T>(0)),
        channel_stride_(SpreadOverCache(conv.stencil.padded_size)),
        in_place_(!conv.stencil.pads() && conv.stencil.source_size % 128 != 0),
        size_(in_place_ ? 0
              : CheckShape({chunks.max_images(), conv.sources, channel_stride_}).ok()
                  ? chunks.max_images() * image_stride()
                  : INT64_MAX),
        copies_(call.device(), tasks, size_),
        held_(tasks, -1) {}

  absl::Status status() const { return copies_.status(); }
  int64_t channel_stride() const { return in_place_ ? conv_.stencil.source_size : channel_stride_; }
  int64_t image_stride() const { return (in_place_ ? conv_.groups : 1) * conv_.sources * channel_stride(); }

  const T* Of(int task, int64_t group, const Chunk& chunk) {
    const int64_t plane = chunk.first_image * conv_.groups + group;
    const T* const first = source_ + plane * conv_.sources * conv_.stencil.source_size;
    if (in_place_) return first;
    // No line covers the padding, so these zeros last.
    if (held_[task] < 0) std::fill_n(copies_[task], size_, T{0});
    if (std::exchange(held_[task], plane) == plane) return copies_[task];
    for (int64_t image = 0; image < chunk.images; ++image) {
      for (int64_t channel = 0; channel < conv_.sources; ++channel) {
        const T* const from = first + (image * conv_.groups * conv_.sources + channel) * conv_.stencil.source_size;
        T* const to = copies_[task] + image * image_stride() + channel * channel_stride_;
        conv_.stencil.ForEachLine(
            [=](int64_t at, int64_t place, int64_t count) { CopyLine(from + at, count, to + place); });
      }
    }
    return copies_[task];
  }

 private:
  // Most lines are too short to pay for a call of memcpy.
  static void CopyLine(const T* from, int64_t count, T* to) {
    constexpr int64_t kPiece = 16 / sizeof(T);
    if (count < kPiece || count > 64) return void(std::copy_n(from, count, to));
    for (int64_t i = 0; i < count; i += kPiece) {
      const int64_t at = std::min(i, count - kPiece);
      std::memcpy(to + at, from + at, 16);
    }
  }

  const Convolution& conv_;
  const T* source_;
  int64_t channel_stride_;
  bool in_place_;
  int64_t size_;
  Scratch<T> copies_;
  PooledVector<int64_t> held_;
};

// Where each channel and tap of a window is read: by phase, then by channel, then by tap.
PooledVector<int64_t> StepsOf(const Convolution& conv, int64_t channel_stride) {
  const Stencil& stencil = conv.stencil;
  PooledVector<int64_t> steps(conv.sources * stencil.offsets.size());
  auto next = steps.begin();
  for (int64_t phase = 0; phase < stencil.num_phases(); ++phase) {
    for (int64_t channel = 0; channel < conv.sources; ++channel) {
      for (int64_t tap = stencil.first_taps[phase]; tap < stencil.first_taps[phase + 1]; ++tap)
        *next++ = channel * channel_stride + stencil.offsets[tap];
    }
  }
  return steps;
}

// The weights of each group and phase, with a row for each of those steps.
template <class T>
class PackedWeights {
 public:
  PackedWeights(const CpuKernelCall& call, const Convolution& conv)
      : conv_(conv),
        row_size_(RoundedUp(conv.results, call.device().simd().of<T>().panel_columns)),
        data_(call.device(), 1, conv.groups * conv.sources * conv.taps * row_size_) {
    if (!data_.status().ok()) return;
    const FloatKernels<T>& simd = call.device().simd().of<T>();
    const int64_t panels = row_size_ / simd.panel_columns;
    call.device().ParallelFor(conv.groups * panels, 4 * conv.sources * conv.taps * simd.panel_columns,
                              [&](int64_t begin, int64_t end) {
                                for (int64_t job = begin; job < end; ++job)
                                  PackPanel(simd, call.in<T>(1), job / panels, job % panels * simd.panel_columns);
                              });
  }

  absl::Status status() const { return data_.status(); }

  Panels<T> Of(int64_t group, int64_t phase) const {
    const int64_t first = conv_.stencil.first_taps[phase];
    return {data_[0] + (group * conv_.taps + first) * conv_.sources * row_size_,
            conv_.sources * (conv_.stencil.first_taps[phase + 1] - first), conv_.results};
  }

 private:
  void PackPanel(const FloatKernels<T>& simd, const T* all, int64_t group, int64_t column) const {
    const Stencil& stencil = conv_.stencil;
    const T* const weights = all + group * conv_.sources * conv_.results * conv_.taps + column * conv_.result_step;
    for (int64_t phase = 0; phase < stencil.num_phases(); ++phase) {
      Panels<T> panel = Of(group, phase);
      panel.data += column * panel.k;
      panel.n = std::min(simd.panel_columns, conv_.results - column);
      const int64_t first = stencil.first_taps[phase];
      const int64_t taps = stencil.first_taps[phase + 1] - first;
      if (taps == conv_.taps && (taps == 1 || conv_.source_step == taps)) {
        panel.Pack(simd, {weights, conv_.source_step / taps, conv_.result_step}, 0, panel.k);
        continue;
      }
      for (int64_t source = 0; source < conv_.sources; ++source) {
        const T* const own = weights + source * conv_.source_step;
        if (taps == conv_.taps) panel.Pack(simd, {own, 1, conv_.result_step}, source * taps, taps);
        for (int64_t i = 0; i < taps && taps < conv_.taps; ++i) {
          const T* const from = own + stencil.weights[first + i];
          T* const row = panel.data + (source * taps + i) * simd.panel_columns;
          for (int64_t j = 0, step = conv_.result_step; j < panel.n; ++j) row[j] = from[j * step];
        }
      }
    }
  }

  const Convolution& conv_;
  int64_t row_size_;
  Scratch<T> data_;
};

// Where a window is one pixel, each image is a matrix as it lies.
template <class T>
absl::Status ConvolvePixels(const CpuKernelCall& call, const Convolution& conv) {
  const int64_t pixels = conv.stencil.pixels();
  for (int64_t plane = 0; plane < conv.images * conv.groups; ++plane) {
    const int64_t first = plane % conv.groups * conv.results;
    T* const out = call.out<T>() + plane * conv.results * pixels;
    const bool biased = call.num_inputs() == 3;
    for (int64_t i = 0; i < conv.results && biased; ++i)
      std::fill_n(out + i * pixels, pixels, call.in<T>(2)[first + i]);
    SPOOL_RETURN_IF_ERROR(
        Multiply<T>(call.device(), {.m = conv.results,
                                    .n = pixels,
                                    .k = conv.sources,
                                    .a = {call.in<T>(1) + first * conv.sources, conv.result_step, conv.source_step},
                                    .b = {call.in<T>(0) + plane * conv.sources * pixels, pixels, 1},
                                    .c = out,
                                    .c_stride = pixels,
                                    .accumulate = biased,
                                    .activation = ActivationOf(call)}));
  }
  return absl::OkStatus();
}

template <class T>
absl::Status Convolve(const CpuKernelCall& call, const Convolution& conv) {
  if (conv.sources == 1 && conv.results == 1 && conv.groups > 1) return ConvolveDepthwise<T>(call, conv);
  if (conv.pointwise && (conv.stencil.pixels() >= 128 || conv.images == 1)) return ConvolvePixels<T>(call, conv);
  if (SuitsWinograd(conv)) {
    if (const absl::StatusOr<bool> done = ConvolveWinograd<T>(call, conv); done.value_or(true)) return done.status();
  }
  const CpuDevice& device = call.device();
  const FloatKernels<T>& simd = device.simd().of<T>();
  const Stencil& stencil = conv.stencil;
  // A chunk of the result is to stay in cache, and each phase of it is to be worth a pass over its weights.
  const int64_t width = RoundedUp(conv.results, simd.lanes);
  const Chunks chunks(
      conv, std::max(std::min<int64_t>((16 << 10) / width, 512), 112 * std::min<int64_t>(stencil.num_phases(), 64)));
  const int64_t jobs = conv.groups * chunks.count();
  const int tasks =
      device.TasksFor(jobs, GemmCost(chunks.max_pixels(), width, conv.sources * conv.taps / stencil.num_phases() + 16));

  PaddedSource<T> source(call, conv, chunks, tasks);
  const PackedWeights<T> weights(call, conv);
  const Scratch<T> sums(device, tasks, chunks.max_pixels() * width);
  const Scratch<int64_t> orders(device, tasks, PixelOrder::SizeFor(stencil, chunks.max_pixels()));
  for (const absl::Status& status : {source.status(), weights.status(), sums.status(), orders.status()})
    SPOOL_RETURN_IF_ERROR(status);
  const PooledVector<int64_t> steps = StepsOf(conv, source.channel_stride());
  const ElementwiseLoop activation = ActivationOf(call);

  device.Spread(tasks, jobs, [&](int task, int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      const int64_t group = job / chunks.count();
      const Chunk chunk = chunks[job % chunks.count()];
      const PixelOrder order(stencil, chunk.images, source.image_stride(), chunk.first_pixel, chunk.pixels,
                             orders[task]);
      const T* const padded = source.Of(task, group, chunk);
      for (int64_t phase = 0; phase < stencil.num_phases(); ++phase) {
        weights.Of(group, phase)
            .Multiply(simd, {.m = order.count(phase),
                             .a = padded,
                             .a_rows = order.origins(phase),
                             .a_steps = steps.data() + conv.sources * stencil.first_taps[phase],
                             .c = sums[task],
                             .c_stride = width,
                             .c_rows = order.places(phase),
                             .bias = call.num_inputs() == 3 ? call.in<T>(2) + group * conv.results : nullptr});
      }
      for (int64_t image = 0; image < chunk.images; ++image) {
        T* const out = call.out<T>() +
                       ((chunk.first_image + image) * conv.groups + group) * conv.results * stencil.pixels() +
                       chunk.first_pixel;
        simd.transpose(
            {sums[task] + image * chunk.pixels * width, width, chunk.pixels, conv.results, out, stencil.pixels()});
        ActivateRows(activation, out, conv.results, chunk.pixels, stencil.pixels());
      }
    }
  });
  return absl::OkStatus();
}

// The same product with its offsets exchanged: a row for each channel and tap, summed over the pixels.
template <class T>
absl::Status ConvWeightGrad(const CpuKernelCall& call, const Convolution& conv) {
  if (conv.sources == 1 && conv.results == 1 && conv.groups > 1) return DepthwiseWeightGrad<T>(call, conv);
  if (SuitsWinograd(conv)) {
    if (const absl::StatusOr<bool> done = WinogradWeightGrad<T>(call, conv); done.value_or(true)) return done.status();
  }
  const CpuDevice& device = call.device();
  const FloatKernels<T>& simd = device.simd().of<T>();
  const Stencil& stencil = conv.stencil;
  const Chunks chunks(conv, kGemmBlockDepth - 16);
  const int64_t rows = conv.sources * conv.taps;
  const FilterBlocks blocks(conv, chunks.count(), kGemmBlockColumns<T> / 2, simd.panel_columns);
  const int64_t width = blocks.width;
  const int tasks =
      device.TasksFor(blocks.jobs(), GemmCost(rows, width, conv.images * stencil.pixels() / blocks.parts));

  PaddedSource<T> source(call, conv, chunks, tasks);
  const Scratch<T> packed(device, tasks, chunks.max_pixels() * width);
  const Scratch<int64_t> orders(device, tasks, PixelOrder::SizeFor(stencil, chunks.max_pixels()));
  for (const absl::Status& status : {source.status(), packed.status(), orders.status()}) SPOOL_RETURN_IF_ERROR(status);
  const PooledVector<int64_t> steps = StepsOf(conv, source.channel_stride());

  const auto add = [&](int task, const FilterBlock& block, int64_t i, T* sums) {
    const Chunk chunk = chunks[i];
    const Panels<T> cotangents{packed[task], chunk.images * chunk.pixels, block.filters};
    for (int64_t image = 0; image < chunk.images; ++image) {
      const int64_t filter = ((chunk.first_image + image) * conv.groups + block.group) * conv.results + block.first;
      cotangents.Pack(simd, {call.in<T>(1) + filter * stencil.pixels() + chunk.first_pixel, 1, stencil.pixels()},
                      image * chunk.pixels, chunk.pixels);
    }
    const PixelOrder order(stencil, chunk.images, source.image_stride(), chunk.first_pixel, chunk.pixels, orders[task]);
    cotangents.Multiply(simd, {.m = rows,
                               .a = source.Of(task, block.group, chunk),
                               .a_rows = steps.data(),
                               .a_steps = order.origins(0),
                               .c = sums,
                               .c_stride = width,
                               .accumulate = true});
  };
  const auto store = [&](const FilterBlock& block, const T* sums) {
    T* const out = call.out<T>() + (block.group * conv.results + block.first) * rows;
    for (int64_t row = 0; row < rows; row += 64)
      simd.transpose({sums + row * width, width, std::min<int64_t>(64, rows - row), block.filters, out + row, rows});
  };
  return blocks.Sum<T>(device, tasks, rows * width, add, store);
}

template <class Kernel>
absl::Status WithConvolution(const CpuKernelCall& call, const Shape& x, const Shape& weight, bool transposed,
                             const Kernel& kernel) {
  Windows windows;
  windows.Resolve(x, weight.From(2), call.attrs()).IgnoreError();  // The shape rule has checked it.
  const int64_t groups = call.attr(attr::kGroups);
  Convolution conv{
      {}, x[0], groups, weight[1], weight[0] / groups, windows.taps(), windows.taps(), weight[1] * windows.taps()};
  conv.pointwise = std::ranges::all_of(
      windows.axes, [](const WindowAxis& axis) { return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0; });
  conv.three_by_three =
      conv.taps == 9 &&
      std::all_of(windows.axes.begin() + 1, windows.axes.end(),
                  [](const WindowAxis& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; }) &&
      windows.axes[0].padding == 0;
  conv.transposed = transposed;
  std::ranges::transform(windows.axes, conv.along.begin(), [&](const WindowAxis& axis) {
    return transposed ? Convolution::Axis{axis.output, axis.input, 2 - axis.padding}
                      : Convolution::Axis{axis.input, axis.output, axis.padding};
  });
  if (transposed) {
    std::swap(conv.sources, conv.results);
    std::swap(conv.source_step, conv.result_step);
  }
  if (conv.images == 0) {
    std::memset(call.output().data(), 0, call.output().size() * SizeOf(call.output().dtype()));
    return absl::OkStatus();
  }
  SPOOL_RETURN_IF_ERROR(conv.stencil.Build(windows, transposed));
  return WithFloatType(call.output().dtype(), [&](auto zero) { return kernel(zero, conv); });
}

absl::Status ConvolveEitherWay(const CpuKernelCall& call, const Shape& x, bool transposed) {
  return WithConvolution(call, x, call.input(1).shape(), transposed,
                         [&]<class T>(T, const Convolution& conv) { return Convolve<T>(call, conv); });
}

}  // namespace

absl::Status ConvKernel(const CpuKernelCall& call) {
  return ConvolveEitherWay(call, call.input(0).shape(), /*transposed=*/false);
}

absl::Status ConvInputGradKernel(const CpuKernelCall& call) {
  const Shape& weight = call.input(1).shape();
  const int64_t channels = weight[1];
  const bool scatters =
      channels <= 4 && 2 * channels * SizeOf(call.output().dtype()) <= call.device().simd().vector_bytes &&
      weight[0] / call.attr(attr::kGroups) >= 4 * channels && call.input(1).size() > weight[0] * channels;
  if (!scatters) return ConvolveEitherWay(call, call.output().shape(), /*transposed=*/true);
  return WithConvolution(call, call.output().shape(), weight, /*transposed=*/false,
                         [&]<class T>(T, const Convolution& forward) { return ScatterInputGrad<T>(call, forward); });
}

absl::Status ConvWeightGradKernel(const CpuKernelCall& call) {
  return WithConvolution(call, call.input(0).shape(), call.output().shape(), /*transposed=*/false,
                         [&]<class T>(T, const Convolution& conv) { return ConvWeightGrad<T>(call, conv); });
}

}  // namespace spool::internal
