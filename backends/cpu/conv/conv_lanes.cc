// Depthwise convolution, others with many narrow groups, and their gradients. A vector has a group in each lane.
#include <spool/backends/cpu/conv/convolution.h>
#include <spool/backends/cpu/strided_copy.h>
#include <spool/base/message.h>

#include <algorithm>

namespace spool::internal {
namespace {

// So many pixels of a result stay in the first-level cache.
constexpr int64_t kPixelsAtOnce = 256;

// What both passes share: each task's working space, and the padded copy of a block of the groups of one image.
template <class T>
struct GroupBlocks {
  GroupBlocks(const CpuKernelCall& its_call, const Convolution& its_conv, int64_t jobs_for_a_block)
      : call(its_call),
        conv(its_conv),
        stencil(conv.stencil),
        simd(call.device().simd().of<T>()),
        count(DivideUp(conv.groups, simd.lanes)),
        depth(conv.sources * conv.taps),
        tasks(call.device().TasksFor(count * jobs_for_a_block, conv.images / jobs_for_a_block * stencil.pixels() *
                                                                   conv.results * (depth + 8) * 4)),
        padded(call.device(), tasks, stencil.padded_size * conv.sources * simd.lanes),
        pixels(call.device(), tasks, 2 * kPixelsAtOnce * simd.lanes),
        taps(call.device(), tasks, (depth * (conv.results + 1) + 1) * simd.lanes) {
    for (int64_t phase = 0; phase < stencil.num_phases(); ++phase) {
      for (int64_t source = 0; source < conv.sources; ++source) {
        for (int64_t tap = stencil.first_taps[phase]; tap < stencil.first_taps[phase + 1]; ++tap) {
          offsets.push_back(source * stencil.padded_size + stencil.offsets[tap]);
          weights.push_back(source * conv.taps + stencil.weights[tap]);
        }
      }
    }
  }

  absl::Status status() const {
    for (const absl::Status& status : {padded.status(), pixels.status()}) SPOOL_RETURN_IF_ERROR(status);
    return taps.status();
  }

  int64_t GroupsIn(int64_t block) const { return std::min(simd.lanes, conv.groups - block * simd.lanes); }

  // One channel of each group of a block, with a row for each pixel from `pixel`.
  template <class Element>
  MatrixSide<Element> Channels(const StridedHandle& images, int64_t image, int64_t block, int64_t channel,
                               int64_t pixel) const {
    const int64_t channels = images.shape()[1];
    const int64_t plane = images.size() / conv.images / channels;
    const int64_t in_a_group = channels / conv.groups;
    const int64_t channel_step = images.dense() ? plane : 1;
    const int64_t pixel_step = images.dense() ? 1 : channels;
    return {static_cast<Element*>(images.data()) + image * plane * channels + pixel * pixel_step +
                (block * simd.lanes * in_a_group + channel) * channel_step,
            pixel_step, in_a_group * channel_step};
  }

  void ToLanes(int64_t block, int64_t rows, MatrixSide<const T> from, T* to) const {
    CopyMatrix<T>(call.device().simd(), rows, GroupsIn(block), from, {to, simd.lanes, 1});
  }
  void FromLanes(int64_t block, int64_t rows, const T* from, MatrixSide<T> to) const {
    CopyMatrix<T>(call.device().simd(), rows, GroupsIn(block), {from, simd.lanes, 1}, to);
  }

  // No line covers the padding, so those zeros last. Lanes that have no group start with harmless values too.
  void Start(int task) const {
    std::fill_n(padded[task], stencil.padded_size * conv.sources * simd.lanes, T{0});
    std::fill_n(pixels[task], 2 * kPixelsAtOnce * simd.lanes, T{0});
    std::fill_n(taps[task], (depth * (conv.results + 1) + 1) * simd.lanes, T{0});
  }

  void Load(int task, int64_t image, int64_t block) const {
    for (int64_t source = 0; source < conv.sources; ++source) {
      const MatrixSide<const T> plane = Channels<const T>(call.input(0), image, block, source, 0);
      stencil.ForEachLine([&](int64_t at, int64_t place, int64_t length) {
        ToLanes(block, length, {plane.data + at * plane.row_step, plane.row_step, plane.column_step},
                padded[task] + (source * stencil.padded_size + place) * simd.lanes);
      });
    }
  }

  const CpuKernelCall& call;
  const Convolution& conv;
  const Stencil& stencil;
  const FloatKernels<T>& simd;
  const int64_t count;
  // The weights of one result.
  const int64_t depth;
  const int tasks;
  const Scratch<T> padded;
  const Scratch<T> pixels;
  const Scratch<T> taps;
  // For each source and tap, by phase: where it reads, and which of those weights it is.
  PooledVector<int64_t> offsets;
  PooledVector<int64_t> weights;
};

// Gives the weights of one result of each group in the order of their phases, and after them the bias.
template <class T>
const T* LoadFilters(const GroupBlocks<T>& blocks, const ConvOperands<T>& operands, int task, int64_t block,
                     int64_t result) {
  const Convolution& conv = blocks.conv;
  const int64_t lanes = blocks.simd.lanes;
  T* const given = blocks.taps[task];
  T* const by_phase = given + blocks.depth * lanes;
  const int64_t group_size = blocks.depth * conv.results;
  for (int64_t source = 0; source < conv.sources; ++source) {
    const T* const first =
        operands.weights + block * lanes * group_size + source * conv.source_step + result * conv.result_step;
    blocks.ToLanes(block, conv.taps, {first, 1, group_size}, given + source * conv.taps * lanes);
  }
  for (size_t i = 0; i < blocks.weights.size(); ++i)
    std::copy_n(given + blocks.weights[i] * lanes, lanes, by_phase + i * lanes);
  for (int64_t lane = 0; lane < blocks.GroupsIn(block); ++lane) {
    const int64_t channel = (block * lanes + lane) * conv.results + result;
    operands.Scale(by_phase + lane, blocks.depth, lanes, channel, 1);
    by_phase[blocks.depth * lanes + lane] = operands.bias != nullptr ? operands.bias[channel] : 0;
  }
  return by_phase;
}

}  // namespace

template <class T>
absl::Status ConvolveInLanes(const CpuKernelCall& call, const Convolution& conv) {
  const GroupBlocks<T> blocks(call, conv, conv.images);
  const Stencil& stencil = conv.stencil;
  const FloatKernels<T>& simd = blocks.simd;
  const ConvOperands<T> operands(call);
  const int64_t order_size = PixelOrder::SizeFor(stencil, kPixelsAtOnce);
  const Scratch<int64_t> space(call.device(), 1, DivideUp(stencil.pixels(), kPixelsAtOnce) * order_size);
  for (const absl::Status& status : {blocks.status(), space.status()}) SPOOL_RETURN_IF_ERROR(status);
  PooledVector<PixelOrder> orders;
  for (int64_t first = 0; first < stencil.pixels(); first += kPixelsAtOnce) {
    orders.emplace_back(stencil, 1, 1, first, std::min(kPixelsAtOnce, stencil.pixels() - first),
                        space[0] + orders.size() * order_size);
  }

  const auto convolve = [&](int task, int64_t image, int64_t block, int64_t result, const T* filters) {
    T* const sums = blocks.pixels[task];
    T* const residual = sums + kPixelsAtOnce * simd.lanes;
    for (int64_t first = 0; first < stencil.pixels(); first += kPixelsAtOnce) {
      const int64_t count = std::min(kPixelsAtOnce, stencil.pixels() - first);
      const PixelOrder& order = orders[first / kPixelsAtOnce];
      for (int64_t phase = 0; phase < stencil.num_phases(); ++phase) {
        const int64_t tap = conv.sources * stencil.first_taps[phase];
        simd.weigh_windows({blocks.padded[task], order.origins(phase), order.count(phase), blocks.offsets.data() + tap,
                            conv.sources * stencil.first_taps[phase + 1] - tap, simd.lanes},
                           filters + tap * simd.lanes, filters + blocks.depth * simd.lanes, order.places(phase), sums);
      }
      const void* const terms[] = {sums, residual};
      if (operands.residual != nullptr) {
        blocks.ToLanes(block, count, blocks.template Channels<const T>(call.input(4), image, block, result, first),
                       residual);
        simd.add(count * simd.lanes, sums, terms);
      }
      if (operands.activation != nullptr) operands.activation(count * simd.lanes, sums, terms);
      blocks.FromLanes(block, count, sums, blocks.template Channels<T>(call.output(), image, block, result, first));
    }
  };
  call.device().Spread(blocks.tasks, conv.images * blocks.count, [&](int task, int64_t begin, int64_t end) {
    blocks.Start(task);
    const T* filters = nullptr;
    for (int64_t job = begin; job < end; ++job) {
      const int64_t image = job % conv.images;
      const int64_t block = job / conv.images;
      blocks.Load(task, image, block);
      for (int64_t result = 0; result < conv.results; ++result) {
        if (job == begin || image == 0 || conv.results > 1)
          filters = LoadFilters(blocks, operands, task, block, result);
        convolve(task, image, block, result, filters);
      }
    }
  });
  return absl::OkStatus();
}

template <class T>
absl::Status WeightGradInLanes(const CpuKernelCall& call, const Convolution& conv) {
  const GroupBlocks<T> blocks(call, conv, 1);
  SPOOL_RETURN_IF_ERROR(blocks.status());
  const Stencil& stencil = conv.stencil;
  const FloatKernels<T>& simd = blocks.simd;
  const int64_t group_size = blocks.depth * conv.results;

  const auto add = [&](int task, int64_t image, int64_t block, int64_t result) {
    for (int64_t first = 0; first < stencil.pixels(); first += kPixelsAtOnce) {
      const int64_t count = std::min(kPixelsAtOnce, stencil.pixels() - first);
      blocks.ToLanes(block, count, blocks.template Channels<const T>(call.input(1), image, block, result, first),
                     blocks.pixels[task]);
      simd.correlate_windows(
          {blocks.padded[task], stencil.origins.data() + first, count, blocks.offsets.data(), blocks.depth, simd.lanes},
          blocks.pixels[task], blocks.taps[task] + result * blocks.depth * simd.lanes);
    }
  };
  call.device().Spread(blocks.tasks, blocks.count, [&](int task, int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      blocks.Start(task);
      for (int64_t image = 0; image < conv.images; ++image) {
        blocks.Load(task, image, block);
        for (int64_t result = 0; result < conv.results; ++result) add(task, image, block, result);
      }
      blocks.FromLanes(block, group_size, blocks.taps[task],
                       {call.out<T>() + block * simd.lanes * group_size, 1, group_size});
    }
  });
  return absl::OkStatus();
}

template absl::Status ConvolveInLanes<float>(const CpuKernelCall&, const Convolution&);
template absl::Status ConvolveInLanes<double>(const CpuKernelCall&, const Convolution&);
template absl::Status WeightGradInLanes<float>(const CpuKernelCall&, const Convolution&);
template absl::Status WeightGradInLanes<double>(const CpuKernelCall&, const Convolution&);

}  // namespace spool::internal
