#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/kernels/gemm_method.h>
#include <spool/base/message.h>

#include <algorithm>
#include <array>

namespace spool::internal {
namespace {

// The rows of a that are transposed together, and that an activation follows while they are in cache.
constexpr int64_t kBandRows = kMaxSparseRows - kGemmTileRows;

constexpr auto kAdjacentSteps = [] {
  std::array<int64_t, kGemmBlockDepth> steps = {};
  for (int64_t i = 0; i < kGemmBlockDepth; ++i) steps[i] = i;
  return steps;
}();

// For a part of c that was computed without them.
template <class T>
void AddBiasAndActivate(const FloatKernels<T>& simd, const Gemm<T>& p, int64_t first_row, int64_t rows,
                        int64_t first_column, int64_t columns) {
  T* const c = p.c + first_row * p.c_stride + first_column;
  for (int64_t row = 0; row < rows && p.bias != nullptr; ++row) {
    const void* const terms[] = {c + row * p.c_stride, p.bias + first_column};
    simd.add(columns, c + row * p.c_stride, terms);
  }
  ActivateRows(p.activation, c, rows, columns, p.c_stride);
}

template <class T>
void MultiplySkippingZeros(const FloatKernels<T>& simd, PanelProduct<T> p) {
  PanelProduct<T> wide = p;
  wide.n -= p.n % (4 * simd.lanes);
  int64_t rows[kMaxSparseRows];
  int64_t starts[kMaxSparseRows];
  wide.m = simd.multiply_sparse(wide, rows);
  std::transform(rows, rows + wide.m, starts, [&](int64_t row) { return row * p.a_stride; });
  wide.a_rows = starts;
  wide.c_rows = rows;
  simd.multiply_panels(wide);

  p.n -= wide.n;
  p.b += wide.n * p.k;
  p.c += wide.n;
  if (p.bias != nullptr) p.bias += wide.n;
  if (p.n > 0) simd.multiply_panels(p);
}

template <class T>
void MultiplyThin(const FloatKernels<T>& simd, const Gemm<T>& p, T* scratch) {
  if (ReadsInPlace(p) || (p.k <= 2 && HasAdjacentColumns(p.b, p.n))) return simd.multiply_narrow(p);
  Gemm<T> packed = p;
  if (p.b.row_stride == 1) {
    packed.b = {scratch, (p.n + simd.lanes - 1) & -simd.lanes, 1};
    simd.transpose({p.b.data, p.b.column_stride, p.n, p.k, scratch, packed.b.row_stride, /*padded=*/true});
  } else {
    packed.b = {scratch, simd.panel_columns, 1};
    Panels<T>{scratch, p.k, p.n}.Pack(simd, p.b, 0, p.k);
  }
  simd.multiply_narrow(packed);
}

// `p` is at most one block deep. If it `finishes` c, the activation follows.
template <class T>
void MultiplyBlock(const FloatKernels<T>& simd, const Gemm<T>& p, bool finishes, T* scratch) {
  if (IsThin(simd, p)) {
    MultiplyThin(simd, p, scratch);
    if (finishes) ActivateRows(p.activation, p.c, p.m, p.n, p.c_stride);
    return;
  }
  const bool uncached = p.m * (p.n + p.k) * int64_t{sizeof(T)} > (1 << 20);
  // Looking for the zeros of an a that comes from memory would take as long as it saves.
  bool skips = !(uncached && p.m > 4 * kGemmBlockDepth) && SuitsSkipping(simd, p);
  const bool in_place = !skips && ReadsInPlace(p);
  if (!in_place) Panels<T>{scratch, p.k, p.n}.Pack(simd, p.b, 0, p.k);
  skips = skips && simd.sum_is_finite(scratch, p.k * (p.n - p.n % simd.panel_columns));
  const bool transposes = NeedsTransposing(simd, p);
  int64_t steps[kGemmBlockDepth];
  const bool adjacent = transposes || p.a.column_stride == 1;
  if (!adjacent)
    std::generate_n(steps, p.k,
                    [step = -p.a.column_stride, stride = p.a.column_stride]() mutable { return step += stride; });

  for (int64_t row = 0; row < p.m;) {
    const int64_t rows = p.m - row < kBandRows + kGemmTileRows ? p.m - row : kBandRows;
    PanelProduct<T> part{.m = rows,
                         .n = p.n,
                         .k = p.k,
                         .a = p.a.At(row, 0),
                         .a_stride = p.a.row_stride,
                         .a_steps = adjacent ? kAdjacentSteps.data() : steps,
                         .b = in_place ? p.b.data : scratch,
                         .b_stride = in_place ? p.b.row_stride : simd.panel_columns,
                         .panel_stride = (in_place ? 1 : p.k) * simd.panel_columns,
                         .c = p.c + row * p.c_stride,
                         .c_stride = p.c_stride,
                         .bias = p.bias,
                         .accumulate = p.accumulate,
                         .uncached = uncached};
    if (transposes) {
      T* const band = scratch + Panels<T>::SizeFor(p.k, p.n);
      part.a_stride = SpreadOverCache(p.k);
      simd.transpose({part.a, p.a.column_stride, p.k, rows, band, part.a_stride});
      part.a = band;
    }
    skips ? MultiplySkippingZeros(simd, part) : simd.multiply_panels(part);
    if (finishes) ActivateRows(p.activation, p.c + row * p.c_stride, rows, p.n, p.c_stride);
    row += rows;
  }
}

template <class T>
void MultiplyInTiles(const FloatKernels<T>& simd, const Gemm<T>& whole, int64_t max_depth, T* scratch) {
  if (whole.k <= max_depth && whole.n <= kGemmBlockColumns<T>) return MultiplyBlock(simd, whole, true, scratch);
  const int64_t depth = EvenPiece(whole.k, max_depth);
  // A shallow block can be wider. One that is read in place can be as wide as a row of c that stays in cache.
  const int64_t widest =
      kGemmBlockColumns<T> * std::clamp<int64_t>(kGemmBlockDepth / std::max<int64_t>(depth, 1), 1, 8);
  const int64_t width = RoundedUp(EvenPiece(whole.n, widest), simd.panel_columns);
  Gemm<T> block = whole;
  for (int64_t column = 0; column < whole.n; column += width) {
    block.n = std::min(width, whole.n - column);
    block.c = whole.c + column;
    block.bias = whole.bias != nullptr ? whole.bias + column : nullptr;
    int64_t done = 0;
    do {
      block.k = std::min(depth, whole.k - done);
      block.a.data = whole.a.At(0, done);
      block.b.data = whole.b.At(done, column);
      block.accumulate = whole.accumulate || done > 0;
      done += block.k;
      MultiplyBlock(simd, block, done == whole.k, scratch);
    } while (done < whole.k);
  }
}

template <class T>
void MultiplySwapped(const FloatKernels<T>& simd, const Gemm<T>& p, int64_t max_depth, T* scratch) {
  Gemm<T> turned = Swapped(p);
  if (p.m == 1 || p.c_stride == 1) {
    turned.c = p.c;
    turned.c_stride = p.m;
    MultiplyInTiles(simd, turned, max_depth, scratch);
    return AddBiasAndActivate(simd, p, 0, p.m, 0, p.n);
  }
  const int64_t width = EvenPiece(p.n, 2 * kGemmBlockDepth);
  const int64_t height = RoundedUp(EvenPiece(p.m, kGemmBlockColumns<T>), simd.panel_columns);
  for (int64_t row = 0; row < p.m; row += height) {
    for (int64_t column = 0; column < p.n; column += width) {
      turned.m = std::min(width, p.n - column);
      turned.n = std::min(height, p.m - row);
      turned.a.data = p.b.At(0, column);
      turned.b.data = p.a.At(row, 0);
      turned.c = scratch;
      turned.c_stride = RoundedUp(turned.n, simd.lanes);
      MultiplyInTiles(simd, turned, max_depth, scratch + RoundedUp(turned.m * turned.c_stride, 16));
      simd.transpose({scratch, turned.c_stride, turned.m, turned.n, p.c + row * p.c_stride + column, p.c_stride});
      AddBiasAndActivate(simd, p, row, turned.n, column, turned.m);
    }
  }
}

template <class T>
void MultiplyInDots(const FloatKernels<T>& simd, const Gemm<T>& p, bool swapped, T* scratch) {
  const Gemm<T> q = swapped ? Swapped(p) : p;
  const int64_t depth = EvenPiece(q.k, kDotDepth);
  // A short row is not worth a call to add its bias.
  const bool biased = p.bias != nullptr && !swapped;
  for (int64_t column = 0; biased && column < p.n; ++column) {
    for (int64_t row = 0; row < p.m; ++row) p.c[row * p.c_stride + column] = p.bias[column];
  }
  for (int64_t done = 0; done < q.k; done += depth) {
    DotProducts<T> dots{.m = q.m,
                        .n = q.n,
                        .k = std::min(depth, q.k - done),
                        .a = q.a.At(0, done),
                        .a_stride = q.a.row_stride,
                        .b = q.b.At(done, 0),
                        .b_stride = q.b.column_stride,
                        .c = p.c,
                        .c_row_stride = swapped ? 1 : p.c_stride,
                        .c_column_stride = swapped ? p.c_stride : 1,
                        .accumulate = biased || done > 0};
    if (q.b.row_stride != 1) {
      dots.b_stride = SpreadOverCache(dots.k);
      if (q.b.column_stride == 1) simd.transpose({dots.b, q.b.row_stride, dots.k, q.n, scratch, dots.b_stride});
      for (int64_t j = 0; j < q.n && q.b.column_stride != 1; ++j) {
        for (int64_t i = 0; i < dots.k; ++i) scratch[j * dots.b_stride + i] = *q.b.At(done + i, j);
      }
      dots.b = scratch;
    }
    simd.multiply_dots(dots);
  }
  biased ? ActivateRows(p.activation, p.c, p.m, p.n, p.c_stride) : AddBiasAndActivate(simd, p, 0, p.m, 0, p.n);
}

template <class T>
void MultiplyTiny(const FloatKernels<T>& simd, const Gemm<T>& p) {
  alignas(64) T rows[kTinyDepth * kTinyColumns<T>];
  if (HasAdjacentColumns(p.b, p.n)) {
    simd.multiply_narrow(p);
  } else if (p.k * p.n > kMaxGathered) {
    MultiplyThin(simd, p, rows);
  } else {
    for (int64_t row = 0; row < p.k; ++row) {
      for (int64_t column = 0; column < p.n; ++column) rows[row * p.n + column] = *p.b.At(row, column);
    }
    Gemm<T> gathered = p;
    gathered.b = {rows, p.n, 1};
    simd.multiply_narrow(gathered);
  }
  ActivateRows(p.activation, p.c, p.m, p.n, p.c_stride);
}

template <class T>
void MultiplyBy(GemmMethod method, const FloatKernels<T>& simd, const Gemm<T>& p, T* scratch) {
  if (method.dots) return MultiplyInDots(simd, p, method.swapped, scratch);
  (method.swapped ? MultiplySwapped<T> : MultiplyInTiles<T>)(simd, p, method.depth, scratch);
}

// For a swapped product, until it is transposed.
template <class T>
int64_t TurnedSize(int64_t m, int64_t n) {
  return std::min(n, 2 * kGemmBlockDepth) * std::min(m + 16, kGemmBlockColumns<T>) + 16;
}

// Dot products, and one strip that reads b in place, need far less than others of their size.
template <class T>
int64_t ScratchFor(GemmMethod method, const Gemm<T>& p) {
  if (method.dots) return (method.swapped ? p.m : p.n) * (std::min(p.k, kDotDepth) + 32);
  const bool one_strip =
      method.swapped ? p.n <= kGemmTileRows && p.a.row_stride == 1 : p.m <= kGemmTileRows && p.b.column_stride == 1;
  return one_strip ? TurnedSize<T>(p.m, p.n) : GemmScratchSize<T>(p.m, p.n, p.k);
}

}  // namespace

template <class T>
int64_t GemmScratchSize(int64_t m, int64_t n, int64_t k) {
  const int64_t depth = std::min(k, kGemmBlockDepth);
  const int64_t longer = RoundedUp(std::max(m, n), kWidestPanel);
  const int64_t panels = std::min(depth * longer, kGemmBlockDepth * (kGemmBlockColumns<T> + kWidestPanel));
  const int64_t band = std::min(longer, kBandRows + kGemmTileRows) * (depth + 32);
  return std::max(panels + band + TurnedSize<T>(m, n), kMaxDotColumns * (std::min(k, kDotDepth) + 32));
}

template <class T>
void Multiply(const FloatKernels<T>& simd, const Gemm<T>& product, T* scratch) {
  IsTiny(product) ? MultiplyTiny(simd, product) : MultiplyBy(ChooseMethod(simd, product), simd, product, scratch);
}

template <class T>
absl::Status Multiply(const CpuDevice& device, const Gemm<T>& whole, bool spreads) {
  const FloatKernels<T>& simd = device.simd().of<T>();
  if (IsTiny(whole)) {
    MultiplyTiny(simd, whole);
    return absl::OkStatus();
  }
  const GemmMethod method = ChooseMethod(simd, whole);
  const int64_t cost = spreads ? GemmCost(whole.m, whole.n, whole.k) : 0;
  const int64_t scratch_size = ScratchFor(method, whole);
  constexpr int64_t kOnTheStack = (32 << 10) / sizeof(T);
  if (scratch_size <= kOnTheStack && device.TasksFor(2, cost / 2) == 1) {
    alignas(64) T scratch[kOnTheStack];
    MultiplyBy(method, simd, whole, scratch);
    return absl::OkStatus();
  }

  // Each thread reads the whole of one operand, which had better be the smaller. Dot products keep their short side.
  const bool by_columns = method.dots ? method.swapped : whole.n > whole.m;
  const int64_t unit = method.dots || by_columns == method.swapped ? 2 * kGemmTileRows : simd.panel_columns;
  const int64_t extent = by_columns ? whole.n : whole.m;
  const int64_t units = DivideUp(extent, unit);
  const int tasks = spreads ? device.TasksFor(units, (cost + whole.k * (whole.m + whole.n)) / units) : 1;
  const Scratch<T> scratch(device, tasks, scratch_size);
  SPOOL_RETURN_IF_ERROR(scratch.status());
  device.Spread(tasks, units, [&](int task, int64_t begin, int64_t end) {
    const int64_t first = begin * unit;
    Gemm<T> part = whole;
    (by_columns ? part.n : part.m) = std::min(end * unit, extent) - first;
    if (by_columns) {
      part.b.data = whole.b.At(0, first);
      part.c += first;
      if (part.bias != nullptr) part.bias += first;
    } else {
      part.a.data = whole.a.At(first, 0);
      part.c += first * part.c_stride;
    }
    MultiplyBy(method, simd, part, scratch[task]);
  });
  return absl::OkStatus();
}

template <class T>
void Panels<T>::Pack(const FloatKernels<T>& simd, MatrixView<T> b, int64_t first, int64_t rows) const {
  const int64_t width = simd.panel_columns;
  T* const start = data + first * width;
  if (HasAdjacentColumns(b, n)) return simd.pack_rows(b.data, b.row_stride, rows, n, start, k * width);
  for (int64_t column = 0; column < n; column += width) {
    const int64_t columns = std::min(width, n - column);
    T* const panel = start + column * k;
    if (b.row_stride == 1 || rows == 1) {
      simd.transpose({b.At(0, column), b.column_stride, columns, rows, panel, width, /*padded=*/true});
      continue;
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t j = 0; j < width; ++j) panel[row * width + j] = j < columns ? *b.At(row, column + j) : 0;
    }
  }
}

template <class T>
void Panels<T>::Multiply(const FloatKernels<T>& simd, const PanelProduct<T>& product) const {
  const int64_t depth = EvenPiece(k, kGemmBlockDepth);
  PanelProduct<T> block = product;
  block.b_stride = simd.panel_columns;
  block.panel_stride = k * simd.panel_columns;
  for (int64_t column = 0; column < n; column += kGemmBlockColumns<T>) {
    block.n = std::min(kGemmBlockColumns<T>, n - column);
    block.c = product.c + column;
    block.bias = product.bias != nullptr ? product.bias + column : nullptr;
    int64_t done = 0;
    do {
      block.k = std::min(depth, k - done);
      block.a = product.a_steps != nullptr ? product.a : product.a + done;
      block.a_steps = product.a_steps != nullptr ? product.a_steps + done : kAdjacentSteps.data();
      block.b = data + column * k + done * simd.panel_columns;
      block.accumulate = product.accumulate || done > 0;
      simd.multiply_panels(block);
      done += block.k;
    } while (done < k);
  }
}

#define SPOOL_INSTANTIATE_GEMM(T)                                         \
  template int64_t GemmScratchSize<T>(int64_t, int64_t, int64_t);         \
  template void Multiply(const FloatKernels<T>&, const Gemm<T>&, T*);     \
  template absl::Status Multiply(const CpuDevice&, const Gemm<T>&, bool); \
  template struct Panels<T>
SPOOL_INSTANTIATE_GEMM(float);
SPOOL_INSTANTIATE_GEMM(double);

}  // namespace spool::internal
