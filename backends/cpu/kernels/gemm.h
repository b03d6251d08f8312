// The matrix product, and how it is cut into blocks for the caches.
#pragma once

#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/simd/kernels.h>

#include <cstdint>
#include <utility>

namespace spool::internal {

// A block of b is kGemmBlockDepth deep and this wide: 256 KB, which stays in the second-level cache.
template <class T>
inline constexpr int64_t kGemmBlockColumns = 1024 / sizeof(T);

constexpr int64_t DivideUp(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t RoundedUp(int64_t count, int64_t unit) { return DivideUp(count, unit) * unit; }

// Room for `count` elements in an odd number of lines of the cache. Rows that are a power of two apart would compete
// for the same few.
constexpr int64_t SpreadOverCache(int64_t count) { return RoundedUp(count, 16) | 16; }

// The size of the fewest equal pieces that are no larger than `most`. None is then too small to pay its way.
constexpr int64_t EvenPiece(int64_t count, int64_t most) {
  return count <= most ? count : DivideUp(count, DivideUp(count, most));
}

// In the units of CpuDevice::TasksFor.
constexpr int64_t GemmCost(int64_t m, int64_t n, int64_t k) { return m * n * (k / 8 + 1); }

// In place. `activation` may be null.
template <class T>
void ActivateRows(ElementwiseLoop activation, T* first, int64_t rows, int64_t columns, int64_t stride) {
  if (activation == nullptr) return;
  if (columns == stride) columns *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    const void* const input = first + row * stride;
    activation(columns, first + row * stride, &input);
  }
}

// The elements of scratch space that any product of at most these sizes needs.
template <class T>
int64_t GemmScratchSize(int64_t m, int64_t n, int64_t k);

// On this thread.
template <class T>
void Multiply(const FloatKernels<T>& simd, const Gemm<T>& product, T* scratch);

// If it `spreads`, on as many threads as it is worth, with the same bits.
template <class T>
absl::Status Multiply(const CpuDevice& device, const Gemm<T>& product, bool spreads = true);

// A matrix b [k, n] in panels, for a caller that multiplies by it many times.
template <class T>
struct Panels {
  static int64_t SizeFor(int64_t k, int64_t n) { return k * RoundedUp(n, kWidestPanel); }

  // Fills in the rows from `first`.
  void Pack(const FloatKernels<T>& simd, MatrixView<T> b, int64_t first, int64_t rows) const;

  // Does `product`, whose b and sizes other than m are these panels'. If it has no `a_steps`, a's rows are dense.
  void Multiply(const FloatKernels<T>& simd, const PanelProduct<T>& product) const;

  T* data;
  int64_t k;
  int64_t n;
};

}  // namespace spool::internal
