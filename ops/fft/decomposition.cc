// The Fourier transform as products of small matrices, for exported C, and for a device that has no library for it.
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/create.h>
#include <spool/ops/fft/fft_op.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/slice.h>

#include <bit>

namespace spool::internal {
namespace {

// Entry [j, k] is the root j k of n.
Tensor Roots(int64_t rows, int64_t columns, int64_t n, DType dtype) {
  std::vector<std::complex<double>> roots(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) roots[i] = RootOfUnity(i / columns * (i % columns), n);
  return Cast(Constant(roots, {rows, columns}), dtype);
}

// 1 if all the factors of n are too large to have a matrix.
int64_t FactorOf(int64_t n) {
  constexpr int64_t kBest = 16;
  constexpr int64_t kMost = 64;
  for (int64_t factor = kBest; factor > 1; --factor) {
    if (n % factor == 0) return factor;
  }
  for (int64_t factor = kBest; factor <= kMost; ++factor) {
    if (n % factor == 0) return factor;
  }
  return 1;
}

Tensor Transformed(const Tensor& rows);

Tensor ByConvolution(const Tensor& rows) {
  const int64_t n = rows.dim(1);
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const Tensor chirp = Cast(Constant(Chirp(n, n)), rows.dtype());
  const Tensor filter = Concat({chirp, Zeros(size - 2 * n + 1, rows.dtype()), Flip(Slice(chirp, 0, 1, n), 0)});
  const Tensor product = Transformed(Pad(rows * chirp, {{0, size - n}})) * Transformed(Unsqueeze(Conj(filter), 0));
  return Conj(Slice(Transformed(Conj(product)), 1, 0, n)) * (chirp / size);
}

// Cooley and Tukey's splitting, of complex [count, n].
Tensor Transformed(const Tensor& rows) {
  const int64_t count = rows.dim(0);
  const int64_t n = rows.dim(1);
  if (n <= 1) return rows;
  const int64_t factor = FactorOf(n);
  if (factor == 1) return ByConvolution(rows);
  const Tensor matrix = Roots(factor, factor, factor, rows.dtype());
  if (factor == n) return MatMul(rows, matrix);
  const int64_t rest = n / factor;
  const Tensor columns = MatMul(matrix, Reshape(rows, {count, factor, rest})) * Roots(factor, rest, n, rows.dtype());
  const Tensor both = Reshape(Transformed(Reshape(columns, {count * factor, rest})), {count, factor, rest});
  return Reshape(Transpose(both), {count, n});
}

}  // namespace

void DecomposeFft(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor& x = op.input(0);
  const int64_t n = op.attr(attr::kLength);
  const bool real = op.attr(attr::kRealSignal);
  const auto transformed = [&](const Tensor& z) {
    const Shape leading = z.shape().First(std::max(z.rank() - 1, 0));
    return Reshape(Transformed(Reshape(z, {leading.Product(), n})), z.shape()) * op.attr(attr::kScale);
  };
  if (!op.attr(attr::kInverse)) {
    const Tensor spectrum = transformed(real ? Cast(x, Promote(x.dtype(), DType::kC64)) : ViewAsComplex(x));
    outputs[0] = ViewAsReal(real ? Slice(spectrum, -1, 0, n / 2 + 1) : spectrum);
  } else if (real) {
    const Tensor half = ViewAsComplex(x * Multiplicities(n, x.dtype()));
    outputs[0] = RealPart(transformed(Pad(Conj(half), {{0, n - half.dim(-1)}})));
  } else {
    outputs[0] = ViewAsReal(Conj(transformed(Conj(ViewAsComplex(x)))));
  }
}

}  // namespace spool::internal
