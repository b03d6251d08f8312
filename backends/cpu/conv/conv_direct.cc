// Convolution and its two gradients, as matrix products that never build the matrix of patches.
//
// The product's left operand is read straight from the images, or a padded copy of a few, through the offsets of a
// Stencil. Its rows are the pixels of the result, and its columns the channels.
#include <spool/backends/cpu/conv/convolution.h>
#include <spool/backends/cpu/conv/filter_blocks.h>
#include <spool/backends/cpu/strided_copy.h>
#include <spool/base/message.h>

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

// One group of the images of a chunk: where it lies, or else in a padded copy for each task.
template <class T>
class PaddedSource {
 public:
  // A reader that goes `across_pixels` needs them spread over the cache.
  PaddedSource(const CpuKernelCall& call, const Convolution& conv, const Chunks& chunks, int tasks, bool across_pixels)
      : call_(call),
        conv_(conv),
        in_place_(!conv.stencil.pads() && (!across_pixels || conv.source_channels() % 64 != 0)),
        pixel_stride_(in_place_ ? conv.source_channels() : conv.sources + (conv.sources % 64 == 0 ? 16 : 0)),
        size_(in_place_ ? 0
              : CheckShape({chunks.max_images(), conv.stencil.padded_size, pixel_stride_}).ok()
                  ? chunks.max_images() * image_stride()
                  : INT64_MAX),
        copies_(call.device(), tasks, size_),
        held_(tasks, -1) {}

  absl::Status status() const { return copies_.status(); }
  int64_t pixel_stride() const { return pixel_stride_; }
  int64_t image_stride() const { return conv_.stencil.padded_size * pixel_stride_; }

  const T* Of(int task, int64_t group, const Chunk& chunk) {
    const int64_t channels = conv_.source_channels();
    const int64_t image_size = conv_.stencil.source_size * channels;
    const int64_t first = chunk.first_image * image_size + group * conv_.sources;
    if (in_place_) return call_.in<T>(0) + first;
    // No line covers the padding, so these zeros last.
    if (held_[task] < 0 && conv_.stencil.pads()) std::fill_n(copies_[task], size_, T{0});
    if (std::exchange(held_[task], first) == first) return copies_[task];
    for (int64_t image = 0; image < chunk.images; ++image) {
      const T* const from = call_.in<T>(0) + first + image * image_size;
      T* const to = copies_[task] + image * image_stride();
      conv_.stencil.ForEachLine([&](int64_t at, int64_t place, int64_t count) {
        CopyMatrix<T>(call_.device().simd(), count, conv_.sources, {from + at * channels, channels, 1},
                      {to + place * pixel_stride_, pixel_stride_, 1});
      });
    }
    return copies_[task];
  }

 private:
  const CpuKernelCall& call_;
  const Convolution& conv_;
  bool in_place_;
  int64_t pixel_stride_;
  int64_t size_;
  Scratch<T> copies_;
  PooledVector<int64_t> held_;
};

// Where each channel and tap of a window is read: by phase, then by channel, then by tap.
PooledVector<int64_t> StepsOf(const Convolution& conv, int64_t pixel_stride) {
  const Stencil& stencil = conv.stencil;
  PooledVector<int64_t> steps(conv.sources * stencil.offsets.size());
  auto next = steps.begin();
  for (int64_t phase = 0; phase < stencil.num_phases(); ++phase) {
    for (int64_t channel = 0; channel < conv.sources; ++channel) {
      for (int64_t tap = stencil.first_taps[phase]; tap < stencil.first_taps[phase + 1]; ++tap)
        *next++ = channel + stencil.offsets[tap] * pixel_stride;
    }
  }
  return steps;
}

// The weights of a group and a phase, with a row for each of those steps, for `width` results from `column`.
template <class T>
Panels<T> WeightPanels(const FloatKernels<T>& simd, const Convolution& conv, T* all, int64_t group, int64_t phase,
                       int64_t column, int64_t width) {
  const int64_t first = conv.stencil.first_taps[phase];
  const int64_t depth = conv.sources * (conv.stencil.first_taps[phase + 1] - first);
  const int64_t rows_before = (group * conv.taps + first) * conv.sources;
  return {all + rows_before * RoundedUp(conv.results, simd.panel_columns) + column * depth, depth,
          std::min(width, conv.results - column)};
}

template <class T>
void PackPanel(const FloatKernels<T>& simd, const Convolution& conv, const T* weights, int64_t phase,
               const Panels<T>& panel) {
  const Stencil& stencil = conv.stencil;
  const int64_t first = stencil.first_taps[phase];
  const int64_t taps = stencil.first_taps[phase + 1] - first;
  if (taps == conv.taps && (taps == 1 || conv.source_step == taps))
    return panel.Pack(simd, {weights, conv.source_step / taps, conv.result_step}, 0, panel.k);
  for (int64_t source = 0; source < conv.sources; ++source) {
    const T* const own = weights + source * conv.source_step;
    if (taps == conv.taps) panel.Pack(simd, {own, 1, conv.result_step}, source * taps, taps);
    for (int64_t i = 0; i < taps && taps < conv.taps; ++i) {
      const T* const from = own + stencil.weights[first + i];
      T* const row = panel.data + (source * taps + i) * simd.panel_columns;
      for (int64_t j = 0, step = conv.result_step; j < panel.n; ++j) row[j] = from[j * step];
    }
  }
}

}  // namespace

int64_t SizeOfWeightPanels(const Convolution& conv, int64_t panel_columns) {
  return conv.source_channels() * conv.taps * RoundedUp(conv.results, panel_columns);
}

template <class T>
void PackWeightPanels(const CpuDevice& device, const Convolution& conv, const ConvOperands<T>& operands, T* panels) {
  const FloatKernels<T>& simd = device.simd().of<T>();
  const int64_t width = simd.panel_columns;
  const int64_t in_a_group = DivideUp(conv.results, width);
  device.ParallelFor(conv.groups * in_a_group, 4 * conv.sources * conv.taps * width, [&](int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      const int64_t group = job / in_a_group;
      const int64_t column = job % in_a_group * width;
      const T* const weights =
          operands.weights + group * conv.sources * conv.results * conv.taps + column * conv.result_step;
      for (int64_t phase = 0; phase < conv.stencil.num_phases(); ++phase) {
        const Panels<T> panel = WeightPanels(simd, conv, panels, group, phase, column, width);
        PackPanel(simd, conv, weights, phase, panel);
        operands.Scale(panel.data, panel.k, width, group * conv.results + column, panel.n);
      }
    }
  });
}

template <class T>
absl::Status ConvolveDirectly(const CpuKernelCall& call, const Convolution& conv, const ConvOperands<T>& operands) {
  const CpuDevice& device = call.device();
  const FloatKernels<T>& simd = device.simd().of<T>();
  const Stencil& stencil = conv.stencil;
  // A chunk of the result is to stay in cache, and each phase of it is to be worth a pass over its weights.
  const Chunks chunks(conv, std::max(std::min<int64_t>((16 << 10) / conv.results, 512),
                                     112 * std::min<int64_t>(stencil.num_phases(), 64)));
  // Threads share the channels too where there are few chunks.
  const int64_t bands_wanted = DivideUp(4 * device.threads() - 3, conv.groups * chunks.count());
  const int64_t width = RoundedUp(DivideUp(conv.results, bands_wanted), kWidestPanel);
  const int64_t bands = DivideUp(conv.results, width);
  const int64_t jobs = conv.groups * chunks.count() * bands;
  const int tasks = device.TasksFor(jobs, GemmCost(chunks.max_pixels(), std::min(width, conv.results + simd.lanes),
                                                   conv.sources * conv.taps / stencil.num_phases() + 16));

  PaddedSource<T> source(call, conv, chunks, tasks, /*across_pixels=*/false);
  const Scratch<T> fresh(device, 1, operands.packed != nullptr ? 0 : SizeOfWeightPanels(conv, simd.panel_columns));
  const Scratch<int64_t> orders(device, tasks, PixelOrder::SizeFor(stencil, chunks.max_pixels()));
  for (const absl::Status& status : {source.status(), fresh.status(), orders.status()}) SPOOL_RETURN_IF_ERROR(status);
  if (operands.packed == nullptr) PackWeightPanels(device, conv, operands, fresh[0]);
  T* const weights = operands.packed != nullptr ? const_cast<T*>(operands.packed) : fresh[0];
  const PooledVector<int64_t> steps = StepsOf(conv, source.pixel_stride());

  device.Spread(tasks, jobs, [&](int task, int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end; ++job) {
      const int64_t group = job / bands / chunks.count();
      const Chunk chunk = chunks[job / bands % chunks.count()];
      const int64_t column = job % bands * width;
      const int64_t channel = group * conv.results + column;
      const int64_t first =
          (chunk.first_image * stencil.pixels() + chunk.first_pixel) * conv.result_channels() + channel;
      const PixelOrder order(stencil, chunk.images, source.pixel_stride(), chunk.first_pixel, chunk.pixels,
                             orders[task]);
      const T* const padded = source.Of(task, group, chunk);
      for (int64_t phase = 0; phase < stencil.num_phases(); ++phase) {
        WeightPanels(simd, conv, weights, group, phase, column, width)
            .Multiply(simd, {.m = order.count(phase),
                             .a = padded,
                             .a_rows = order.origins(phase),
                             .a_steps = steps.data() + conv.sources * stencil.first_taps[phase],
                             .c = call.out<T>() + first,
                             .c_stride = conv.result_channels(),
                             .c_rows = order.places(phase),
                             .bias = operands.bias != nullptr ? operands.bias + channel : nullptr});
      }
      operands.Finish(simd, call.out<T>(), first, chunk.images * chunk.pixels, std::min(width, conv.results - column),
                      conv.result_channels());
    }
  });
  return absl::OkStatus();
}

// The same product with its offsets exchanged: a row for each tap and channel, summed over the pixels.
template <class T>
absl::Status DirectWeightGrad(const CpuKernelCall& call, const Convolution& conv) {
  const CpuDevice& device = call.device();
  const FloatKernels<T>& simd = device.simd().of<T>();
  const Stencil& stencil = conv.stencil;
  const Chunks chunks(conv, kGemmBlockDepth - 16);
  const int64_t rows = conv.sources * conv.taps;
  const FilterBlocks blocks(conv, chunks.count(), kGemmBlockColumns<T> / 2, simd.panel_columns);
  const int64_t width = blocks.width;
  const int tasks =
      device.TasksFor(blocks.jobs(), GemmCost(rows, width, conv.images * stencil.pixels() / blocks.parts));

  PaddedSource<T> source(call, conv, chunks, tasks, /*across_pixels=*/true);
  const Scratch<T> packed(device, tasks, chunks.max_pixels() * width);
  const Scratch<int64_t> orders(device, tasks, PixelOrder::SizeFor(stencil, chunks.max_pixels()));
  for (const absl::Status& status : {source.status(), packed.status(), orders.status()}) SPOOL_RETURN_IF_ERROR(status);
  // Rows that are multiplied together read adjacent channels. Their sums lie as the weights do.
  PooledVector<int64_t> starts(rows);
  PooledVector<int64_t> places(rows);
  for (int64_t tap = 0; tap < conv.taps; ++tap) {
    for (int64_t channel = 0; channel < conv.sources; ++channel) {
      starts[tap * conv.sources + channel] = stencil.offsets[tap] * source.pixel_stride() + channel;
      places[tap * conv.sources + channel] = channel * conv.taps + tap;
    }
  }

  const auto add = [&](int task, const FilterBlock& block, int64_t i, T* sums) {
    const Chunk chunk = chunks[i];
    const Panels<T> cotangents{packed[task], chunk.images * chunk.pixels, block.filters};
    const T* const first = call.in<T>(1) + block.group * conv.results + block.first +
                           (chunk.first_image * stencil.pixels() + chunk.first_pixel) * conv.result_channels();
    cotangents.Pack(simd, {first, conv.result_channels(), 1}, 0, cotangents.k);
    const PixelOrder order(stencil, chunk.images, source.pixel_stride(), chunk.first_pixel, chunk.pixels, orders[task]);
    cotangents.Multiply(simd, {.m = rows,
                               .a = source.Of(task, block.group, chunk),
                               .a_rows = starts.data(),
                               .a_steps = order.origins(0),
                               .c = sums,
                               .c_stride = width,
                               .c_rows = places.data(),
                               .accumulate = true});
  };
  const auto store = [&](const FilterBlock& block, const T* sums) {
    T* const out = call.out<T>() + (block.group * conv.results + block.first) * rows;
    CopyMatrix<T>(device.simd(), block.filters, rows, {sums, 1, width}, {out, rows, 1});
  };
  return blocks.Sum<T>(device, tasks, rows * width, add, store);
}

#define SPOOL_INSTANTIATE_DIRECT(T)                                                                         \
  template void PackWeightPanels(const CpuDevice&, const Convolution&, const ConvOperands<T>&, T*);         \
  template absl::Status ConvolveDirectly(const CpuKernelCall&, const Convolution&, const ConvOperands<T>&); \
  template absl::Status DirectWeightGrad<T>(const CpuKernelCall&, const Convolution&)
SPOOL_INSTANTIATE_DIRECT(float);
SPOOL_INSTANTIATE_DIRECT(double);

}  // namespace spool::internal
