// A 3x3 convolution and its gradients by Winograd's F(2x2, 3x3), with 16 multiplications in place of 36.
//
// The result is cut into tiles of 2x2 pixels. The 4x4 sources of a tile become 16 terms, and so does each filter. Each
// term is then one matrix product over the channels, and the 16 products of a tile give back its pixels.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernels/convolution.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/kernels/filter_blocks.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/base/message.h>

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
  int64_t max_rows_in_a_band() const { return std::min(rows_in_one_, rows_); }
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

// One end of the convolution, of which a tile has kSide by kSide pixels. Each task has room for the terms of a chunk,
// and for the pixels of a band with their channels side by side.
template <class T, int kSide>
class TiledEnd {
 public:
  TiledEnd(const CpuDevice& device, const Convolution& conv, const Tiling& tiling, int tasks, int64_t channels)
      : simd_(device.simd().of<T>()),
        tiling_(tiling),
        high_(AxisOf(conv.along[1])),
        wide_(AxisOf(conv.along[2])),
        pixel_stride_(RoundedUp(channels, simd_.lanes)),
        tile_stride_(channels <= 64 ? pixel_stride_ : SpreadOverCache(channels)),
        term_stride_(SpreadOverCache(tiling.max_tiles() * tile_stride_)),
        terms_(device, tasks, kTerms * term_stride_),
        pixels_(device, tasks, (1 + (2 * tiling.max_rows_in_a_band() + 2) * wide_.size) * pixel_stride_) {}

  absl::Status status() const { return terms_.status().ok() ? pixels_.status() : terms_.status(); }
  int64_t plane_size() const { return high_.size * wide_.size; }
  int64_t tile_stride() const { return tile_stride_; }
  T* Term(int task, int64_t term) const { return terms_[task] + term * term_stride_; }

  void Read(int task, const TileBand& band, const T* planes, int64_t channels) const {
    const auto [first, count] = PixelsOf(band);
    std::fill_n(pixels_[task], pixel_stride_, T{0});
    simd_.transpose({planes + first, plane_size(), channels, count, Staged(task), pixel_stride_, /*padded=*/true});
    ForEachTile(task, band, channels, simd_.to_terms[kSide - 2]);
  }

  // Gives whether all the sums were finite.
  bool Write(int task, const TileBand& band, const T* bias, ElementwiseLoop activation, T* planes,
             int64_t channels) const {
    bool finite = true;
    ForEachTile(task, band, channels,
                [&](const WinogradTile<T>& tile) { finite &= simd_.from_terms[kSide - 2](tile, bias); });
    const auto [first, count] = PixelsOf(band);
    simd_.transpose({Staged(task), pixel_stride_, count, channels, planes + first, plane_size()});
    ActivateRows(activation, planes + first, channels, count, plane_size());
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

  // Before these comes one pixel that stands for all that are outside the plane.
  T* Staged(int task) const { return pixels_[task] + pixel_stride_; }

  // The first in the plane, and how many.
  std::pair<int64_t, int64_t> PixelsOf(const TileBand& band) const {
    const int64_t first = std::clamp<int64_t>(2 * band.first_row - high_.padding, 0, high_.size);
    const int64_t end = std::clamp<int64_t>(2 * band.end_row - 2 + kSide - high_.padding, first, high_.size);
    return {first * wide_.size, (end - first) * wide_.size};
  }

  template <class Transform>
  void ForEachTile(int task, const TileBand& band, int64_t channels, const Transform& transform) const {
    const int64_t first = PixelsOf(band).first;
    WinogradTile<T> tile{{}, terms_[task] + band.first_tile * tile_stride_, term_stride_, channels};
    const auto inside = [](int64_t at, Axis axis) {
      return static_cast<uint64_t>(at) < static_cast<uint64_t>(axis.size);
    };
    for (int64_t row = band.first_row; row < band.end_row; ++row) {
      for (int64_t column = 0; column < tiling_.columns(); ++column, tile.terms += tile_stride_) {
#pragma GCC unroll 16
        for (int i = 0; i < kSide * kSide; ++i) {
          const int64_t y = 2 * row - high_.padding + i / kSide;
          const int64_t x = 2 * column - wide_.padding + i % kSide;
          const int64_t pixel = inside(y, high_) && inside(x, wide_) ? y * wide_.size + x - first : -1;
          tile.points[i] = Staged(task) + pixel * pixel_stride_;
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
  Scratch<T> pixels_;
};

// The terms of the filters of each group, in panels.
template <class T>
class FilterTerms {
 public:
  FilterTerms(const CpuKernelCall& call, const Convolution& conv)
      : conv_(conv),
        simd_(call.device().simd().of<T>()),
        term_stride_(SpreadOverCache(conv.sources * RoundedUp(conv.results, simd_.panel_columns))),
        data_(call.device(), 1, conv.groups * kTerms * term_stride_) {
    if (!data_.status().ok()) return;
    const int64_t panels = DivideUp(conv.results, simd_.panel_columns);
    call.device().ParallelFor(conv.groups * panels, 4 * kTerms * conv.sources * simd_.panel_columns,
                              [&](int64_t begin, int64_t end) {
                                for (int64_t job = begin; job < end; ++job)
                                  FillPanel(call.in<T>(1), job / panels, job % panels * simd_.panel_columns);
                              });
  }

  absl::Status status() const { return data_.status(); }
  Panels<T> Of(int64_t group, int64_t term) const {
    return {data_[0] + (group * kTerms + term) * term_stride_, conv_.sources, RoundedUp(conv_.results, simd_.lanes)};
  }

 private:
  void FillPanel(const T* all, int64_t group, int64_t column) const {
    const T* const weights = all + group * conv_.sources * conv_.results * 9 + column * conv_.result_step;
    alignas(64) T taps[9 * kWidestPanel];
    WinogradTile<T> tile{{},
                         Of(group, 0).data + column * conv_.sources,
                         term_stride_,
                         std::min(simd_.panel_columns, conv_.results - column)};
    for (int i = 0; i < 9; ++i) tile.points[i] = taps + (conv_.transposed ? 8 - i : i) * kWidestPanel;
    for (int64_t source = 0; source < conv_.sources; ++source, tile.terms += simd_.panel_columns) {
      simd_.transpose({weights + source * conv_.source_step, conv_.result_step, tile.channels, 9, taps, kWidestPanel,
                       /*padded=*/true});
      simd_.to_terms[1](tile);
    }
  }

  const Convolution& conv_;
  const FloatKernels<T>& simd_;
  int64_t term_stride_;
  Scratch<T> data_;
};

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

template <class T>
absl::StatusOr<bool> ConvolveWinograd(const CpuKernelCall& call, const Convolution& conv) {
  const CpuDevice& device = call.device();
  const Tiling tiling(conv, 48);
  const int64_t jobs = conv.groups * tiling.chunks();
  const int tasks = device.TasksFor(jobs, GemmCost(kTerms * tiling.max_tiles(), conv.results, conv.sources));
  const FilterTerms<T> filters(call, conv);
  const TiledEnd<T, 4> sources(device, conv, tiling, tasks, conv.sources);
  const TiledEnd<T, 2> results(device, conv, tiling, tasks, conv.results);
  for (const absl::Status& status : {filters.status(), sources.status(), results.status()})
    SPOOL_RETURN_IF_ERROR(status);
  const ElementwiseLoop activation = ActivationOf(call);

  std::atomic<bool> finite = true;
  device.Spread(tasks, jobs, [&](int task, int64_t begin, int64_t end) {
    for (int64_t job = begin; job < end && finite; ++job) {
      const int64_t group = job / tiling.chunks();
      const int64_t chunk = job % tiling.chunks();
      tiling.ForEachBand(chunk, [&](const TileBand& band) {
        const int64_t channel = (band.image * conv.groups + group) * conv.sources;
        sources.Read(task, band, call.in<T>(0) + channel * sources.plane_size(), conv.sources);
      });
      for (int64_t term = 0; term < kTerms; ++term) {
        filters.Of(group, term)
            .Multiply(device.simd().of<T>(), {.m = tiling.tiles(chunk),
                                              .a = sources.Term(task, term),
                                              .a_stride = sources.tile_stride(),
                                              .c = results.Term(task, term),
                                              .c_stride = results.tile_stride()});
      }
      const T* const bias = call.num_inputs() == 3 ? call.in<T>(2) + group * conv.results : nullptr;
      tiling.ForEachBand(chunk, [&](const TileBand& band) {
        T* const out = call.out<T>() + (band.image * conv.groups + group) * conv.results * results.plane_size();
        if (!results.Write(task, band, bias, activation, out, conv.results)) finite = false;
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
  const TiledEnd<T, 4> sources(device, conv, tiling, tasks, conv.sources);
  const TiledEnd<T, 2> cotangents(device, conv, tiling, tasks, blocks.width);
  for (const absl::Status& status : {sources.status(), cotangents.status()}) SPOOL_RETURN_IF_ERROR(status);
  PooledVector<int64_t> steps(tiling.max_tiles());
  for (int64_t i = 0; i < std::ssize(steps); ++i) steps[i] = i * sources.tile_stride();

  const auto add = [&](int task, const FilterBlock& block, int64_t chunk, T* sums) {
    tiling.ForEachBand(chunk, [&](const TileBand& band) {
      const int64_t group = band.image * conv.groups + block.group;
      sources.Read(task, band, call.in<T>(0) + group * conv.sources * sources.plane_size(), conv.sources);
      cotangents.Read(task, band, call.in<T>(1) + (group * conv.results + block.first) * cotangents.plane_size(),
                      block.filters);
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

template absl::StatusOr<bool> ConvolveWinograd<float>(const CpuKernelCall&, const Convolution&);
template absl::StatusOr<bool> ConvolveWinograd<double>(const CpuKernelCall&, const Convolution&);
template absl::StatusOr<bool> WinogradWeightGrad<float>(const CpuKernelCall&, const Convolution&);
template absl::StatusOr<bool> WinogradWeightGrad<double>(const CpuKernelCall&, const Convolution&);

}  // namespace spool::internal
