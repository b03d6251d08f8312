// Chooses how gemm.cc computes a matrix product. These are inline, since a small product takes only nanoseconds.
#pragma once

#include <spool/backends/cpu/simd/kernels.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace spool::internal {

// Dot products serve up to this many columns, which are copied this deep.
inline constexpr int64_t kMaxDotColumns = 12;
inline constexpr int64_t kDotDepth = 2048;

// Up to this many elements are transposed one by one.
inline constexpr int64_t kMaxGathered = 24;
// The largest b that a tiny product copies. Its width is whole vectors on every instruction set.
inline constexpr int64_t kTinyDepth = 32;
template <class T>
inline constexpr int64_t kTinyColumns = 128 / sizeof(T);

// It follows from the whole product, so that each element is summed in the same order wherever threads cut it.
struct GemmMethod {
  // Whether it computes the transpose of c, from those of b and a.
  bool swapped = false;
  bool dots = false;
  int64_t depth = kGemmBlockDepth;
};

template <class T>
Gemm<T> Swapped(const Gemm<T>& p) {
  return {.m = p.n, .n = p.m, .k = p.k, .a = p.b.Transposed(), .b = p.a.Transposed()};
}

template <class T>
bool HasAdjacentColumns(MatrixView<T> b, int64_t columns) {
  return b.column_stride == 1 || columns == 1;
}

// Read in place, each step along such an a would touch another line of the cache.
template <class T>
bool NeedsTransposing(const FloatKernels<T>& simd, const Gemm<T>& p) {
  return p.a.row_stride == 1 && p.a.column_stride * p.k * int64_t{sizeof(T)} > (32 << 10) && p.a.column_stride > 1 &&
         p.m > kGemmTileRows && p.n > simd.panel_columns;
}

// Packing pays only if b is reused, and is spread too widely to stay in cache as it is.
template <class T>
bool ReadsInPlace(const Gemm<T>& p) {
  if (!HasAdjacentColumns(p.b, p.n)) return false;
  const int64_t spread = std::min(p.k, kGemmBlockDepth) * p.b.row_stride * int64_t{sizeof(T)};
  return p.m <= 2 * kGemmTileRows || spread <= (p.m <= 4 * kGemmTileRows ? 128 << 10 : 32 << 10);
}

template <class T>
double VectorsFor(const FloatKernels<T>& simd, int64_t count) {
  return static_cast<double>((count + simd.lanes - 1) >> std::countr_zero<uint64_t>(simd.lanes));
}

// Rough cycles for tiles.
template <class T>
double TileCost(const FloatKernels<T>& simd, const Gemm<T>& p) {
  const double vectors = VectorsFor(simd, p.n);
  const auto m = static_cast<double>(p.m);
  const auto k = static_cast<double>(p.k);
  const double packing = ReadsInPlace(p) ? 0 : HasAdjacentColumns(p.b, p.n) ? 1.5 : p.b.row_stride == 1 ? 4 : 8;
  const double fetching = NeedsTransposing(simd, p) ? 3.0 / static_cast<double>(simd.lanes) : 0;
  return m * k * (std::max(0.5 * vectors, 0.65) + fetching) + k * vectors * packing + m * (vectors + 1);
}

template <class T>
bool SuitsDots(const FloatKernels<T>& simd, const Gemm<T>& p) {
  // Summing the lanes of each result pays only with enough terms.
  const int64_t least_vectors = p.n <= 2 ? 1 : p.n <= 4 ? 4 : 16;
  return p.a.column_stride == 1 && p.n <= kMaxDotColumns && p.k >= least_vectors * simd.lanes &&
         (p.n < simd.lanes || p.m < p.n || (p.n & (simd.lanes - 1)) != 0 || p.b.column_stride != 1);
}

template <class T>
GemmMethod ChooseMethod(const FloatKernels<T>& simd, const Gemm<T>& p) {
  if (p.m * (p.n + 4) * p.k <= 256) return {};
  // Whole tiles on a b that they read in place cannot be beaten.
  if (p.m > 2 * kGemmTileRows && (p.n & (simd.panel_columns - 1)) == 0 && p.n > kMaxDotColumns && ReadsInPlace(p))
    return {};
  const Gemm<T> swapped = Swapped(p);
  if (!p.accumulate && p.n <= p.m && SuitsDots(simd, p)) return {.dots = true};
  if (!p.accumulate && SuitsDots(simd, swapped)) return {.swapped = true, .dots = true};
  if (!p.accumulate && p.n <= 4 && SuitsDots(simd, p)) return {.dots = true};

  const double turning_a_row = (p.c_stride <= 4 ? 0.5 : 3 * VectorsFor(simd, p.n)) + (p.bias != nullptr ? 8 : 0);
  const double turning = p.m == 1 || p.c_stride == 1 ? 0 : 40 + static_cast<double>(p.m) * turning_a_row;
  GemmMethod method{.swapped = !p.accumulate && TileCost(simd, swapped) + turning < TileCost(simd, p)};
  // With so few rows, b is read where it lies and only once. Shallow blocks walk along its rows.
  const Gemm<T>& chosen = method.swapped ? swapped : p;
  if (chosen.m <= 2 * kGemmTileRows && chosen.b.column_stride == 1 && chosen.n * int64_t{sizeof(T)} > 512)
    method.depth = 16;
  return method;
}

// Whether skipping the zeros of a is likely to pay, by a sample. It changes no result.
template <class T>
bool SuitsSkipping(const FloatKernels<T>& simd, const Gemm<T>& p) {
  if (p.m < 32 || p.k < 32 || p.n < 8 * simd.lanes) return false;
  if (p.a.column_stride != 1 && !NeedsTransposing(simd, p)) return false;
  int zeros = 0;
  for (int i = 0; i < 64; ++i) {
    zeros += *p.a.At(p.m * i / 64, p.k * (i * 27 % 64) / 64) == 0 ? 1 : 0;
    if (i == 15 && zeros == 0) return false;
  }
  return zeros >= 12;
}

template <class T>
bool IsThin(const FloatKernels<T>& simd, const Gemm<T>& p) {
  return p.n <= simd.panel_columns / 2 ||
         (p.k <= 2 && p.n <= 256 && !p.accumulate && (p.b.column_stride == 1 || p.b.row_stride == 1));
}

// Choosing a method would take too much of such a product's time.
template <class T>
bool IsTiny(const Gemm<T>& p) {
  const bool adjacent = HasAdjacentColumns(p.b, p.n);
  if (p.k <= 16 && (p.m + 3) * (p.k + 2) * (p.n + 8) <= 2048 && (adjacent || p.k * p.n <= kMaxGathered)) return true;
  return p.n > kTinyColumns<T> / 4 && p.n <= kTinyColumns<T> && p.k <= kTinyDepth && p.m * p.k <= 1024 &&
         (adjacent || (p.b.row_stride == 1 && p.m > 4));
}

}  // namespace spool::internal
