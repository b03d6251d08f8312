// The op behind the Fourier transforms. It is outside the built-in tables, so that only programs that use it link it.
#pragma once

#include <spool/abstract/operation.h>

#include <complex>

namespace spool {

namespace attr {
inline constexpr Attr<bool> kInverse("inverse");
// Whether the signal is real, and its spectrum cut to length / 2 + 1 entries.
inline constexpr Attr<bool> kRealSignal("real");
}  // namespace attr

namespace ops {
// From a signal of `length` points to its spectrum, or the `inverse`, times `scale`. Both are on the last axes, and a
// complex one is [..., n, 2]. For a real signal, the inverse ignores the imaginary parts that its spectrum cannot have.
extern const OpDef kFft;
}  // namespace ops

namespace internal {

// These two are defined in backends/cpu/ and gradients/.
extern const CpuKernel kFftKernel;
extern const GradientRule kFftRule;

// Exp(-2 pi i k / n), exact where it is real or imaginary.
std::complex<double> RootOfUnity(int64_t k, int64_t n);

// Bluestein's chirp, Exp(-pi i k^2 / n), for the first `count` values of k.
std::vector<std::complex<double>> Chirp(int64_t count, int64_t n);

// [length / 2 + 1, 2]: how many times each entry of a real signal's spectrum stands in the whole.
Tensor Multiplicities(int64_t length, DType dtype);

void DecomposeFft(const AbstractOperation& op, absl::Span<Tensor> outputs);

}  // namespace internal
}  // namespace spool
