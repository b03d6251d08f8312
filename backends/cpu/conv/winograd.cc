// A 3x3 convolution and its gradients by Winograd's F(2x2, 3x3), with 16 multiplications in place of 36.
//
// The result is cut into tiles of 2x2 pixels. The 4x4 sources of a tile become 16 terms, and so does each filter. Each
// term is then one matrix product over the channels, and the 16 products of a tile give back its pixels.
#include <spool/backends/cpu/conv/convolution.h>
#include <spool/backends/cpu/conv/filter_blocks.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/base/message.h>
#include <spool/base/platform/intrinsics.h>

#include <algorithm>
#include <atomic>

namespace spool::internal {
namespace {

constexpr int64_t kTerms = 16;

// Some rows of the tiles of one image.
struct TileBand {
  int64_t image;
  int64_t first_row;
  int64_t end_row;
  // Among those of its chunk.
  int64_t first_tile;
};

// Cuts the tiles of all the images into chunks of whole rows.
class Tiling {
 public:
  Tiling(const Convolution& conv, int64_t wanted)
      : rows_(DivideUp(conv.along[1].results, 2)),
        columns_(DivideUp(conv.along[2].results, 2)),
        all_rows_(conv.images * rows_),
        rows_in_one_(EvenPiece(all_rows_, DivideUp(wanted, columns_))) {}

  int64_t chunks() const { return DivideUp(all_rows_, rows_in_one_); }
  int64_t columns() const { return columns_; }
  int64_t max_tiles() const { return rows_in_one_ * columns_; }
  int64_t tiles(int64_t chunk) const { return std::min(rows_in_one_, all_rows_ - chunk * rows_in_one_) * columns_; }

  void ForEachBand(int64_t chunk, absl::FunctionRef<void(const TileBand&)> visit) const {
    const int64_t first = chunk * rows_in_one_;
    const int64_t end = std::min(first + rows_in_one_, all_rows_);
    for (int64_t image = first / rows_; image * rows_ < end; ++image) {
      const int64_t row = std::max(first, image * rows_);
      visit({image, row - image * rows_, std::min(end - image * rows_, rows_), (row - first) * columns_});
    }
  }

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t all_rows_;
  int64_t rows_in_one_;
};

// One end of the convolution, of which a tile has kSide by kSide pixels. Each task has room for the terms of a chunk.
template <class T, int kSide>
class TiledEnd {
 public:
  // A tile has up to `channels`, out of the `all_channels` of a pixel.
  TiledEnd(const CpuDevice& device, const Convolution& conv, const Tiling& tiling, int tasks, int64_t channels,
           int64_t all_channels)
      : simd_(device.simd().of<T>()),
        tiling_(tiling),
        high_(AxisOf(conv.along[1])),
        wide_(AxisOf(conv.along[2])),
        pixel_stride_(all_channels),
        tile_stride_(channels <= 64 ? RoundedUp(channels, simd_.lanes) : SpreadOverCache(channels)),
        term_stride_(SpreadOverCache(tiling.max_tiles() * tile_stride_)),
        terms_(device, tasks, kTerms * term_stride_ + tile_stride_) {}

  absl::Status status() const { return terms_.status(); }
  int64_t tile_stride() const { return tile_stride_; }
  T* Term(int task, int64_t term) const { return terms_[task] + term * term_stride_; }

  // `images` is the first channel that the tiles have.
  void Read(int task, const TileBand& band, const T* images, int64_t channels) const {
    std::fill_n(Outside(task), channels, T{0});
    ForEachTile(task, band, const_cast<T*>(images), channels, simd_.to_terms[kSide - 2]);
  }

  // Writes `channels` from channel `first`, and gives whether all the sums were finite.
  bool Write(int task, const TileBand& band, const ConvOperands<T>& operands, T* images, int64_t first,
             int64_t channels) const {
    bool finite = true;
    const T* const bias = operands.bias != nullptr ? operands.bias + first : nullptr;
    ForEachTile(task, band, images + first, channels,
                [&](const WinogradTile<T>& tile) { finite &= simd_.from_terms[kSide - 2](tile, bias); });
    const int64_t first_pixel = (band.image * high_.size + 2 * band.first_row) * wide_.size;
    const int64_t pixels = (std::min(2 * band.end_row, high_.size) - 2 * band.first_row) * wide_.size;
    operands.Finish(simd_, images, first_pixel * pixel_stride_ + first, pixels, channels, pixel_stride_);
    return finite;
  }

 private:
  struct Axis {
    int64_t size;
    int64_t padding;
  };
  static Axis AxisOf(const Convolution::Axis& axis) {
    return kSide == 2 ? Axis{axis.results, 0} : Axis{axis.sources, axis.padding};
  }

  // A pixel that stands for all that are outside the image.
  T* Outside(int task) const { return Term(task, kTerms); }

  template <class Transform>
  void ForEachTile(int task, const TileBand& band, T* images, int64_t channels, const Transform& transform) const {
    T* const image = images + band.image * high_.size * wide_.size * pixel_stride_;
    WinogradTile<T> tile{{}, terms_[task] + band.first_tile * tile_stride_, term_stride_, channels};
    const auto inside = [](int64_t at, Axis axis) {
      return static_cast<uint64_t>(at) < static_cast<uint64_t>(axis.size);
    };
    for (int64_t row = band.first_row; row < band.end_row; ++row) {
      for (int64_t column = 0; column < tiling_.columns(); ++column, tile.terms += tile_stride_) {
        SPOOL_UNROLL(16)
        for (int i = 0; i < kSide * kSide; ++i) {
          const int64_t y = 2 * row - high_.padding + i / kSide;
          const int64_t x = 2 * column - wide_.padding + i % kSide;
          tile.points[i] =
              inside(y, high_) && inside(x, wide_) ? image + (y * wide_.size + x) * pixel_stride_ : Outside(task);
        }
        transform(tile);
      }
    }
  }

  const FloatKernels<T>& simd_;
  const Tiling& tiling_;
  Axis high_;
  Axis wide_;
  int64_t pixel_stride_;
  int64_t tile_stride_;
  int64_t term_stride_;
  Scratch<T> terms_;
};

// The terms of the filters of each group lie in panels, this far apart.
int64_t FilterTermStride(const Convolution& conv, int64_t panel_columns) {
  return SpreadOverCache(conv.sources * RoundedUp(conv.results, panel_columns));
}

template <class T>
void FillPanel(const FloatKernels<T>& simd, const Convolution& conv, const ConvOperands<T>& operands, int64_t group,
               int64_t column, T* terms) {
  const T* const weights = operands.weights + group * conv.sources * conv.results * 9 + column * conv.result_step;
  const int64_t stride = FilterTermStride(conv, simd.panel_columns);
  alignas(64) T taps[9 * kWidestPanel];
  WinogradTile<T> tile{{},
                       terms + group * kTerms * stride + column * conv.sources,
                       stride,
                       std::min(simd.panel_columns, conv.results - column)};
  for (int i = 0; i < 9; ++i) tile.points[i] = taps + (conv.transposed ? 8 - i : i) * kWidestPanel;
  for (int64_t source = 0; source < conv.sources; ++source, tile.terms += simd.panel_columns) {
    simd.transpose({weights + source * conv.source_step, conv.result_step, tile.channels, 9, taps, kWidestPanel,
                    /*padded=*/true});
    operands.Scale(taps, 9, kWidestPanel, group * conv.results + column, tile.channels);
    simd.to_terms[1](tile);
  }
}

// Writes the gradients of some filters, from `sums` [term, source, width]. Gives whether they are finite.
template <class T>
bool StoreFilters(const FloatKernels<T>& simd, T* sums, int64_t term_stride, int64_t width, int64_t sources,
                  int64_t filters, T* out) {
  constexpr int64_t kSourcesAtOnce = 7;
  alignas(64) T taps[kSourcesAtOnce * 9 * kGemmBlockColumns<T> / 2];
  bool finite = true;
  for (int64_t first = 0; first < sources; first += kSourcesAtOnce) {
    const int64_t count = std::min(kSourcesAtOnce, sources - first);
    for (int64_t source = 0; source < count; ++source) {
      WinogradTile<T> tile{{}, sums + (first + source) * width, term_stride, filters};
      for (int i = 0; i < 9; ++i) tile.points[i] = taps + (source * 9 + i) * width;
      finite &= simd.from_terms[1](tile, nullptr);
    }
    simd.transpose({taps, width, count * 9, filters, out + first * 9, sources * 9});
  }
  return finite;
}

}  // namespace

bool SuitsWinograd(const Convolution& conv) {
  const auto& [deep, high, wide] = conv.along;
  if (!conv.three_by_three || deep.sources != 1 || deep.results != 1) return false;
  // The transforms must be shared by enough channels and tiles, and a row of tiles must fit in the cache.
  const int64_t tiles = DivideUp(high.results, 2) * DivideUp(wide.results, 2);
  return std::min(conv.sources, conv.results) >= 16 && conv.images * tiles >= 32 && wide.results <= 512 &&
         5 * tiles <= 2 * high.results * wide.results;
}

int64_t SizeOfFilterTerms(const Convolution& conv, int64_t panel_columns) {
  return conv.groups * kTerms * FilterTermStride(conv, panel_columns);
}

template <class T>
void PackFilterTerms(const CpuDevice& device, const Convolution& conv, const ConvOperands<T>& operands, T* terms) {
  const FloatKernels<T>& simd = device.simd().of<T>();
  const int64_t panels = DivideUp(conv.results, simd.panel_columns);
  device.ParallelFor(conv.groups * panels, 4 * kTerms * conv.sources * simd.panel_columns,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t job = begin; job < end; ++job)
                         FillPanel(simd, conv, operands, job / panels, job % panels * simd.panel_columns, terms);
                     });
}

template <class T>
absl::StatusOr<bool> ConvolveWinograd(const CpuKernelCall& call, const Convolution& conv,
                                      const ConvOperands<T>& operands) {
  const CpuDevice& device = call.device();
  const FloatKernels<T>& simd = device.simd().of<T>();
  const Tiling tiling(conv, 48);
  const int64_t jobs = conv.groups * tiling.chunks();
  const int tasks = device.TasksFor(jobs, GemmCost(kTerms * tiling.max_tiles(), conv.results, conv.sources));
  const Scratch<T> fresh(device, 1, operands.packed != nullptr ? 0 : SizeOfFilterTerms(conv, simd.panel_columns));
  const TiledEnd<T, 4> sources(device, conv, tiling, tasks, conv.sources, conv.source_channels());
  const TiledEnd<T, 2> results(device, conv, tiling, tasks, conv.results, conv.result_channels());
  for (const absl::Status& status : {fresh.status(), sources.status(), results.status()}) SPOOL_RETURN_IF_ERROR(status);
  if (operands.packed == nullptr) PackFilterTerms(device, conv, operands, fresh[0]);
  T* const filters = operands.packed != nullptr ? const_cast<T*>(operands.packed) : fresh[0];

  std::atomic<bool> finite = true;
  device.Spread(tasks, jobs, [&](int task, int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end && finite; ++job) {
      const int64_t group = job / tiling.chunks();
      const int64_t chunk = job % tiling.chunks();
      tiling.ForEachBand(chunk, [&](const TileBand& band) {
        sources.Read(task, band, call.in<T>(0) + group * conv.sources, conv.sources);
      });
      for (int64_t term = 0; term < kTerms; ++term) {
        const Panels<T> panels{filters + (group * kTerms + term) * FilterTermStride(conv, simd.panel_columns),
                               conv.sources, RoundedUp(conv.results, simd.lanes)};
        panels.Multiply(simd, {.m = tiling.tiles(chunk),
                               .a = sources.Term(task, term),
                               .a_stride = sources.tile_stride(),
                               .c = results.Term(task, term),
                               .c_stride = results.tile_stride()});
      }
      tiling.ForEachBand(chunk, [&](const TileBand& band) {
        if (!results.Write(task, band, operands, call.out<T>(), group * conv.results, conv.results)) finite = false;
      });
    }
  });
  return finite.load();
}

template <class T>
absl::StatusOr<bool> WinogradWeightGrad(const CpuKernelCall& call, const Convolution& conv) {
  const CpuDevice& device = call.device();
  const FloatKernels<T>& simd = device.simd().of<T>();
  const Tiling tiling(conv, 64);
  const FilterBlocks blocks(conv, tiling.chunks(), kGemmBlockColumns<T> / 2, simd.panel_columns);
  const int tasks = device.TasksFor(blocks.jobs(), GemmCost(kTerms * conv.sources, blocks.width,
                                                            tiling.chunks() * tiling.max_tiles() / blocks.parts));
  const int64_t term_stride = SpreadOverCache(conv.sources * blocks.width);
  const TiledEnd<T, 4> sources(device, conv, tiling, tasks, conv.sources, conv.source_channels());
  const TiledEnd<T, 2> cotangents(device, conv, tiling, tasks, blocks.width, conv.result_channels());
  for (const absl::Status& status : {sources.status(), cotangents.status()}) SPOOL_RETURN_IF_ERROR(status);
  PooledVector<int64_t> steps(tiling.max_tiles());
  for (int64_t i = 0; i < std::ssize(steps); ++i) steps[i] = i * sources.tile_stride();

  const auto add = [&](int task, const FilterBlock& block, int64_t chunk, T* sums) {
    tiling.ForEachBand(chunk, [&](const TileBand& band) {
      sources.Read(task, band, call.in<T>(0) + block.group * conv.sources, conv.sources);
      cotangents.Read(task, band, call.in<T>(1) + block.group * conv.results + block.first, block.filters);
    });
    for (int64_t term = 0; term < kTerms; ++term) {
      simd.multiply_panels({.m = conv.sources,
                            .n = RoundedUp(block.filters, simd.lanes),
                            .k = tiling.tiles(chunk),
                            .a = sources.Term(task, term),
                            .a_stride = 1,
                            .a_steps = steps.data(),
                            .b = cotangents.Term(task, term),
                            .b_stride = cotangents.tile_stride(),
                            .panel_stride = simd.panel_columns,
                            .c = sums + term * term_stride,
                            .c_stride = blocks.width,
                            .accumulate = true});
    }
  };
  std::atomic<bool> finite = true;
  const auto store = [&](const FilterBlock& block, T* sums) {
    T* const out = call.out<T>() + (block.group * conv.results + block.first) * conv.sources * 9;
    if (!StoreFilters(simd, sums, term_stride, blocks.width, conv.sources, block.filters, out)) finite = false;
  };
  SPOOL_RETURN_IF_ERROR(blocks.Sum<T>(device, tasks, kTerms * term_stride, add, store));
  return finite.load();
}

#define SPOOL_INSTANTIATE_WINOGRAD(T)                                                                               \
  template void PackFilterTerms(const CpuDevice&, const Convolution&, const ConvOperands<T>&, T*);                  \
  template absl::StatusOr<bool> ConvolveWinograd(const CpuKernelCall&, const Convolution&, const ConvOperands<T>&); \
  template absl::StatusOr<bool> WinogradWeightGrad<T>(const CpuKernelCall&, const Convolution&)
SPOOL_INSTANTIATE_WINOGRAD(float);
SPOOL_INSTANTIATE_WINOGRAD(double);

}  // namespace spool::internal
