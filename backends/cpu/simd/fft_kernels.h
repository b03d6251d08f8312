// The inner loops of the Fourier transform. In ordinary arrays, the two parts of a complex number are neighbours. A
// block has one transform in each lane, and for each of its points, a vector of real parts and then one of imaginary.
#pragma once

#include <spool/backends/cpu/instruction_set.h>

#include <cstdint>

namespace spool::internal {

inline constexpr int64_t kMaxFftRadix = 61;

// One of Stockham's passes over a block, which leave the points in order. It splits each of `stride` interleaved
// transforms into `radix` of length `rest`. The radix is 2, 4, 8 or an odd prime.
template <class T>
struct FftPass {
  int64_t radix;
  int64_t rest;
  int64_t stride;
  // The radix's own roots, and then the factors for results 1 and on of each of the `rest` butterflies.
  const T* roots;
  bool inverse;
  // Only the last pass applies it.
  T scale;
};

template <class T>
struct FftLoops {
  void (*pass)(const FftPass<T>& pass, const T* from, T* to);
  // Between a block and the first `count` columns of a complex matrix.
  void (*load_columns)(const T* matrix, int64_t rows, int64_t columns, int64_t count, T* block);
  void (*store_columns)(const T* block, int64_t rows, int64_t columns, int64_t count, T* matrix);
  // a times b, or its conjugate. The result may be `a`.
  void (*multiply)(const T* a, const T* b, bool conjugate, int64_t count, T* result);
  // Turns the transform of a real signal's pairs of points into its spectrum, or back. For k from 1 to half - 1, with
  // m the conjugate of z[half - k], result[k] = scale (z[k] + m + (z[k] - m) times factors[k] or its conjugate).
  void (*untangle)(const T* z, const T* factors, bool conjugate, T scale, int64_t half, T* result);
};

struct FftKernels {
  FftLoops<float> f32;
  FftLoops<double> f64;
};

void AddFftLoops(InstructionSet set, FftKernels& kernels);

}  // namespace spool::internal
