// Discrete Fourier transforms. Every length takes O(n log n), and those with small factors are the fastest.
//
// f64 and c128 give c128. Any other dtype gives c64.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// Which direction divides by the number of points. With kOrtho, each divides by its root.
enum class FftNorm : uint8_t { kBackward, kOrtho, kForward };

struct FftOptions {
  // The axes that are transformed.
  Axes axes = -1;
  // The length of the signal along each of those. The input is cut, or padded with zeros, to fit.
  Dims lengths = {};
  // Which direction is scaled.
  FftNorm norm = FftNorm::kBackward;
};

// result[k] is the sum of x[j] Exp(-2 pi i j k / n).
Tensor Fft(const Tensor& x, const FftOptions& options = {});
// The inverse of Fft.
Tensor Ifft(const Tensor& x, const FftOptions& options = {});

// For a real `x`. Along the last of the axes, it gives only the first n / 2 + 1 entries, which the others mirror.
Tensor Rfft(const Tensor& x, const FftOptions& options = {});
// The real signal of such a spectrum. Without `lengths`, m entries give 2 (m - 1) points, so give an odd length.
Tensor Irfft(const Tensor& spectrum, const FftOptions& options = {});

// The frequency of each entry of those spectra, for `n` points that are `spacing` apart.
Tensor FftFrequencies(int64_t n, double spacing = 1, DType dtype = DType::kF32);
Tensor RfftFrequencies(int64_t n, double spacing = 1, DType dtype = DType::kF32);

// Moves frequency 0 to the middle of each of `axes`, and back.
Tensor FftShift(const Tensor& x, const Axes& axes = -1);
Tensor IfftShift(const Tensor& x, const Axes& axes = -1);

}  // namespace spool
