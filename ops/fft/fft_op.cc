#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/fft/fft_op.h>
#include <spool/ops/layout.h>

#include <algorithm>
#include <numbers>

namespace spool {
namespace internal {
namespace {

absl::Status FftShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const int64_t length = op.attr(attr::kLength);
  const bool real = op.attr(attr::kRealSignal);
  Shape from = real ? Shape(length) : Shape({length, 2});
  Shape to = {real ? length / 2 + 1 : length, 2};
  if (op.attr(attr::kInverse)) std::swap(from, to);
  const int leading = x.rank() - from.size();
  if (length < 1 || !IsFloating(x.dtype()) || IsHalf(x.dtype()) || leading < 0 || x.shape().From(leading) != from)
    return Invalid("cannot transform ", x, " as ", length, " points");
  outputs[0] = {x.dtype(), x.shape().First(leading).Then(to)};
  return absl::OkStatus();
}

}  // namespace

std::complex<double> RootOfUnity(int64_t k, int64_t n) {
  k = (k % n + n) % n;
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double rest = std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  std::complex<double> root(std::cos(rest), -std::sin(rest));
  for (int64_t i = 0; i < quarters; ++i) root = {root.imag(), -root.real()};
  return root;
}

std::vector<std::complex<double>> Chirp(int64_t count, int64_t n) {
  std::vector<std::complex<double>> chirp(count);
  for (int64_t k = 0, square = 0; k < count; ++k) {
    chirp[k] = RootOfUnity(square, 2 * n);
    square = (square + 2 * k + 1) % (2 * n);
  }
  return chirp;
}

Tensor Multiplicities(int64_t length, DType dtype) {
  PooledVector<float> counts(2 * (length / 2 + 1), 2);
  std::fill_n(counts.begin(), 2, 1);
  if (length % 2 == 0) std::fill_n(counts.rbegin(), 2, 1);
  return Cast(Constant(absl::MakeConstSpan(counts), {length / 2 + 1, 2}), dtype);
}

}  // namespace internal

constinit const OpDef ops::kFft{.name = "Fft",
                                .op_class = OpClass::kLinear,
                                .attrs = {&attr::kLength, &attr::kInverse, &attr::kRealSignal, &attr::kScale},
                                .shape_rule = internal::FftShape,
                                .decomposition = internal::DecomposeFft,
                                .cpu_kernel = &internal::kFftKernel,
                                .gradient = &internal::kFftRule,
                                .batching = internal::OneMoreAxis};

}  // namespace spool
