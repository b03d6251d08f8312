// No matrix is widened whole, unless it is small: each block is converted on its way into the cache.
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/kernels/half_gemm.h>
#include <spool/base/message.h>

#include <algorithm>
#include <bit>

namespace spool::internal {
namespace {

constexpr int64_t kFewRows = 9;

// Gives x in f32: where it lies, or else in `room`, with the same axis dense.
MatrixView<float> InF32(const SimdKernels& simd, AnyMatrix x, int64_t rows, int64_t columns, float* room) {
  if (x.dtype == DType::kF32) return {static_cast<const float*>(x.data), x.row_stride, x.column_stride};
  if (x.row_stride == 1 && x.column_stride != 1) return InF32(simd, x.Transposed(), columns, rows, room).Transposed();
  ConvertMatrix(simd, rows, columns, x, {room, DType::kF32, columns, 1});
  return {room, columns, 1};
}

// Gives [rows, depth] of bf16 as [rows, pairs] in `room`. An odd one out is paired with zero.
MatrixView<float> InPairs(const SimdKernels& simd, AnyMatrix x, int64_t rows, int64_t depth, float* room) {
  const int64_t pairs = DivideUp(depth, 2);
  if (x.row_stride != 1 || x.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) room[row * pairs + pairs - 1] = 0;
    ConvertMatrix(simd, rows, depth, x, {room, x.dtype, 2 * pairs, 1});
    return {room, pairs, 1};
  }
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const auto* const even = static_cast<const uint16_t*>(x.From(0, 2 * pair).data);
    const bool alone = 2 * pair + 1 == depth;
    const uint16_t* const odd = alone ? even : even + x.column_stride;
    const uint32_t mask = alone ? 0xFFFF : UINT32_MAX;
    for (int64_t row = 0; row < rows; ++row)
      room[pair * rows + row] = std::bit_cast<float>((even[row] | uint32_t{odd[row]} << 16) & mask);
  }
  return {room, 1, rows};
}

absl::Status MultiplyWidened(const CpuDevice& device, const HalfGemm& p, bool spreads) {
  const SimdKernels& simd = device.simd();
  const int64_t a_size = IsHalf(p.a.dtype) ? RoundedUp(p.m * p.k, 16) : 0;
  const int64_t b_size = IsHalf(p.b.dtype) ? RoundedUp(p.k * p.n, 16) : 0;
  const bool narrows = IsHalf(p.c.dtype);
  const Scratch<float> room(device, 1, a_size + b_size + (narrows ? p.m * p.n : 0));
  SPOOL_RETURN_IF_ERROR(room.status());
  const Gemm<float> wide{.m = p.m,
                         .n = p.n,
                         .k = p.k,
                         .a = InF32(simd, p.a, p.m, p.k, room[0]),
                         .b = InF32(simd, p.b, p.k, p.n, room[0] + a_size),
                         .c = narrows ? room[0] + a_size + b_size : static_cast<float*>(p.c.data),
                         .c_stride = narrows ? p.n : p.c.row_stride,
                         .bias = p.bias,
                         .activation = p.activation};
  SPOOL_RETURN_IF_ERROR(Multiply(device, wide, spreads));
  if (narrows) ConvertMatrix(simd, p.m, p.n, {wide.c, DType::kF32, p.n, 1}, p.c);
  return absl::OkStatus();
}

// `large` is b, or else the transpose of a, and then it is the transpose of c that is computed.
absl::Status MultiplyFewRows(const CpuDevice& device, const HalfGemm& p, AnyMatrix large,
                             void (*kernel)(const FewRowProduct&), bool spreads) {
  const SimdKernels& simd = device.simd();
  const bool swapped = p.m > p.n;
  const int64_t few = std::min(p.m, p.n);
  const int64_t many = std::max(p.m, p.n);
  const int64_t widest = 4096 / few / 48 * 48;
  const int tasks = spreads ? device.TasksFor(DivideUp(many, 48), GemmCost(few + 2, 48, p.k)) : 1;
  const Scratch<float> small(device, 1, few * p.k);
  const Scratch<float> sums(device, tasks, 2 * few * std::min(many, widest));
  for (const absl::Status& status : {small.status(), sums.status()}) SPOOL_RETURN_IF_ERROR(status);
  ConvertMatrix(simd, few, p.k, swapped ? p.b.Transposed() : p.a, {small[0], DType::kF32, p.k, 1});
  device.Spread(tasks, DivideUp(many, 48), [&](int task, int64_t begin, int64_t end) {
    for (int64_t first = begin * 48, last = std::min(end * 48, many); first < last; first += widest) {
      const int64_t count = std::min(widest, last - first);
      float* part = sums[task];
      kernel({few, count, p.k, small[0], part, large.From(0, first).data,
              large.row_stride == 1 ? large.column_stride : large.row_stride});
      const int64_t rows = swapped ? count : few;
      const int64_t columns = swapped ? few : count;
      if (swapped && few > 1) {
        simd.f32.transpose({part, count, few, count, part + few * count, few});
        part += few * count;
      }
      for (int64_t row = 0; row < rows && p.bias != nullptr; ++row) {
        float* const line = part + row * columns;
        std::transform(line, line + columns, p.bias + (swapped ? 0 : first), line, std::plus());
      }
      ActivateRows(p.activation, part, rows, columns, columns);
      ConvertMatrix(simd, rows, columns, {part, DType::kF32, columns, 1},
                    swapped ? p.c.From(first, 0) : p.c.From(0, first));
    }
  });
  return absl::OkStatus();
}

// The blocks of Gemm, for one thread. With `pairs`, the processor multiplies bf16 as it is.
class BlockedProduct {
 public:
  static int64_t ScratchSize(const HalfGemm& p) {
    return kPanelsSize + kStageSize + (IsHalf(p.c.dtype) ? std::min(p.m, kMostRows) * std::min(p.n, kMostColumns) : 0);
  }

  BlockedProduct(const SimdKernels& simd, const HalfGemm& p, bool pairs, float* scratch)
      : simd_(simd),
        p_(p),
        pairs_(pairs),
        panels_(scratch),
        stage_(panels_ + kPanelsSize),
        sums_(stage_ + kStageSize) {}

  void Run(int64_t first_row, int64_t end_row, int64_t first_column, int64_t end_column) const {
    const int64_t height = IsHalf(p_.c.dtype) ? EvenPiece(end_row - first_row, kMostRows) : end_row - first_row;
    const int64_t width = RoundedUp(EvenPiece(end_column - first_column, kMostColumns), kWidestPanel);
    const int64_t depth = RoundedUp(EvenPiece(p_.k, (pairs_ ? 2 : 1) * kGemmBlockDepth), 2);
    for (int64_t column = first_column; column < end_column; column += width) {
      for (int64_t row = first_row; row < end_row; row += height) {
        for (int64_t done = 0; done < p_.k; done += depth) {
          AddBlock({row, std::min(height, end_row - row)}, {column, std::min(width, end_column - column)},
                   {done, std::min(depth, p_.k - done)});
        }
      }
    }
  }

 private:
  static constexpr int64_t kMostRows = 1024;
  static constexpr int64_t kMostColumns = kGemmBlockColumns<float>;
  static constexpr int64_t kBand = 8 * kGemmTileRows;
  static constexpr int64_t kPanelsSize = kGemmBlockDepth * kMostColumns;
  static constexpr int64_t kStageSize = kGemmBlockDepth * kWidestPanel;

  struct Range {
    int64_t first;
    int64_t count;
  };

  int64_t StepsIn(int64_t depth) const { return pairs_ ? DivideUp(depth, 2) : depth; }
  MatrixView<float> Stage(AnyMatrix x, int64_t rows, int64_t depth) const {
    return (pairs_ ? InPairs : InF32)(simd_, x, rows, depth, stage_);
  }

  // Each piece that is staged has whole lines of b.
  void Pack(AnyMatrix b, int64_t depth, int64_t columns) const {
    const int64_t height = b.column_stride == 1 ? 16 : depth;
    const int64_t width = b.column_stride == 1 ? columns : simd_.f32.panel_columns;
    for (int64_t column = 0; column < columns; column += width) {
      const Panels<float> panels{panels_ + column * StepsIn(depth), StepsIn(depth), std::min(width, columns - column)};
      for (int64_t row = 0; row < depth; row += height) {
        const int64_t rows = std::min(height, depth - row);
        panels.Pack(simd_.f32, Stage(b.From(row, column).Transposed(), panels.n, rows).Transposed(), StepsIn(row),
                    StepsIn(rows));
      }
    }
  }

  void AddBlock(Range rows, Range columns, Range depth) const {
    Pack(p_.b.From(depth.first, columns.first), depth.count, columns.count);
    const bool narrows = IsHalf(p_.c.dtype);
    const AnyMatrix sums =
        narrows ? AnyMatrix{sums_, DType::kF32, columns.count, 1} : p_.c.From(rows.first, columns.first);
    int64_t steps[kGemmBlockDepth];
    for (int64_t row = 0; row < rows.count; row += kBand) {
      const int64_t band = std::min(kBand, rows.count - row);
      const MatrixView<float> a = Stage(p_.a.From(rows.first + row, depth.first), band, depth.count);
      for (int64_t i = 0; i < StepsIn(depth.count); ++i) steps[i] = i * a.column_stride;
      auto* const c = static_cast<float*>(sums.From(row, 0).data);
      (pairs_ ? simd_.halves.multiply_pairs
              : simd_.f32.multiply_panels)({.m = band,
                                            .n = columns.count,
                                            .k = StepsIn(depth.count),
                                            .a = a.data,
                                            .a_stride = a.row_stride,
                                            .a_steps = steps,
                                            .b = panels_,
                                            .b_stride = simd_.f32.panel_columns,
                                            .panel_stride = StepsIn(depth.count) * simd_.f32.panel_columns,
                                            .c = c,
                                            .c_stride = sums.row_stride,
                                            .bias = p_.bias != nullptr ? p_.bias + columns.first : nullptr,
                                            .accumulate = depth.first > 0});
      if (depth.first + depth.count < p_.k) continue;
      ActivateRows(p_.activation, c, band, columns.count, sums.row_stride);
      if (narrows)
        ConvertMatrix(simd_, band, columns.count, sums.From(row, 0), p_.c.From(rows.first + row, columns.first));
    }
  }

  const SimdKernels& simd_;
  const HalfGemm& p_;
  bool pairs_;
  float* panels_;
  float* stage_;
  float* sums_;
};

}  // namespace

absl::Status Multiply(const CpuDevice& device, const HalfGemm& p, bool spreads) {
  const auto widened = [](AnyMatrix x, int64_t size) { return x.dtype == DType::kF32 ? 0 : size; };
  if (std::min(p.m, p.n) <= kFewRows && std::max(p.m, p.n) >= 32 && p.k >= 32) {
    const AnyMatrix large = p.m <= p.n ? p.b : p.a.Transposed();
    const auto kernel =
        device.simd().halves.multiply_few_rows[large.dtype == DType::kBF16 ? 1 : 0][large.row_stride == 1 ? 1 : 0];
    if (IsHalf(large.dtype) && (large.row_stride == 1 || large.column_stride == 1) && kernel != nullptr)
      return MultiplyFewRows(device, p, large, kernel, spreads);
  }
  const int64_t size = widened(p.a, p.m * p.k) + widened(p.b, p.k * p.n) + widened(p.c, p.m * p.n);
  const bool pairs = device.simd().halves.multiply_pairs != nullptr && p.a.dtype == DType::kBF16 &&
                     p.b.dtype == DType::kBF16 && p.k >= 32;
  if (size <= (pairs ? 4 << 10 : 64 << 10) || p.k == 0) return MultiplyWidened(device, p, spreads);

  const bool by_columns = p.n > p.m;
  const int64_t extent = by_columns ? p.n : p.m;
  const int64_t units = DivideUp(extent, kWidestPanel);
  const int tasks = spreads ? device.TasksFor(units, GemmCost(p.m, p.n, p.k) / units) : 1;
  const Scratch<float> scratch(device, tasks, BlockedProduct::ScratchSize(p));
  SPOOL_RETURN_IF_ERROR(scratch.status());
  device.Spread(tasks, units, [&](int task, int64_t begin, int64_t end) {
    const int64_t first = begin * kWidestPanel;
    const int64_t last = std::min(end * kWidestPanel, extent);
    const BlockedProduct blocked(device.simd(), p, pairs, scratch[task]);
    by_columns ? blocked.Run(0, p.m, first, last) : blocked.Run(first, last, 0, p.n);
  });
  return absl::OkStatus();
}

}  // namespace spool::internal
