#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/create.h>
#include <spool/ops/fft.h>
#include <spool/ops/fft/fft_op.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/slice.h>

#include <cmath>

namespace spool {
namespace {

using internal::PublicCall;

struct Direction {
  bool inverse;
  bool real;
};

Tensor AlongAxis(const Tensor& x, int64_t axis, int64_t length, Direction direction, FftNorm norm) {
  if (CarriesError(x)) return x;
  const auto [inverse, real] = direction;
  const int64_t entries = real && inverse ? length / 2 + 1 : length;
  Tensor lines = MoveAxis(x, axis, -1);
  lines = entries < lines.dim(-1) ? Slice(lines, -1, 0, entries) : Pad(lines, {{0, entries - lines.dim(-1)}});
  const DType complex = Promote(x.dtype(), DType::kC64);
  const auto points = static_cast<double>(length);
  const double divisor = norm == FftNorm::kOrtho                   ? std::sqrt(points)
                         : inverse == (norm == FftNorm::kBackward) ? points
                                                                   : 1;
  const Tensor result =
      OpCall(ops::kFft, real && !inverse ? Cast(lines, RealDType(complex)) : ViewAsReal(Cast(lines, complex)))
          .Set(attr::kLength, length)
          .Set(attr::kInverse, inverse)
          .Set(attr::kRealSignal, real)
          .Set(attr::kScale, 1 / divisor)
          .Run();
  return MoveAxis(real && inverse ? result : ViewAsComplex(result), -1, axis);
}

Tensor Transform(const char* function, const Tensor& x, const FftOptions& options, Direction direction) {
  PublicCall call(function, x);
  const Axes axes = call.DistinctAxes(x, options.axes);
  if (x.rank() == 0 || options.axes.empty()) call.Refuse("needs at least one axis, but got ", x, " and ", options.axes);
  if (direction.real && !direction.inverse && IsComplex(x.dtype()))
    call.Refuse("needs a real tensor, but got ", x, "; use Fft");
  if (!options.lengths.empty() && options.lengths.size() != axes.size())
    call.Refuse("the lengths ", options.lengths, " do not fit the axes ", options.axes);
  if (call.failed()) return call.error();

  Dims lengths = options.lengths;
  if (lengths.empty()) {
    for (const int64_t axis : axes) lengths.push_back(x.dim(axis));
    if (direction.real && direction.inverse) lengths.back() = 2 * (lengths.back() - 1);
  }
  if (std::ranges::min(lengths) < 1) return call.Refuse("cannot transform ", x, " as ", lengths, " points");
  // Only the first transform has a real input, and only the last inverse a real result.
  Tensor result = x;
  for (int step = 0; step < axes.size(); ++step) {
    const int i = direction.inverse ? step : axes.size() - 1 - step;
    result = AlongAxis(result, axes[i], lengths[i], {direction.inverse, direction.real && i == axes.size() - 1},
                       options.norm);
  }
  return result;
}

Tensor Frequencies(const char* function, int64_t n, bool real, double spacing, DType dtype) {
  PublicCall call(function);
  if (n < 1 || !(spacing > 0) || !IsFloating(dtype))
    return call.Refuse("needs a positive length and spacing, and a floating dtype, but got ", n, ", ", spacing, " and ",
                       dtype);
  const Tensor k = Arange(real ? n / 2 + 1 : n, DType::kF64);
  return Cast((real ? k : Where(2 * k < n, k, k - n)) / (static_cast<double>(n) * spacing), dtype);
}

Tensor Shifted(const char* function, Tensor x, const Axes& axes, int64_t sign) {
  PublicCall call(function, x);
  for (const int64_t axis : call.DistinctAxes(x, axes)) x = Roll(x, sign * (x.dim(axis) / 2), axis);
  return call.failed() ? call.error() : x;
}

}  // namespace

Tensor Fft(const Tensor& x, const FftOptions& options) {
  return Transform("Fft", x, options, {.inverse = false, .real = false});
}
Tensor Ifft(const Tensor& x, const FftOptions& options) {
  return Transform("Ifft", x, options, {.inverse = true, .real = false});
}
Tensor Rfft(const Tensor& x, const FftOptions& options) {
  return Transform("Rfft", x, options, {.inverse = false, .real = true});
}
Tensor Irfft(const Tensor& spectrum, const FftOptions& options) {
  return Transform("Irfft", spectrum, options, {.inverse = true, .real = true});
}

Tensor FftFrequencies(int64_t n, double spacing, DType dtype) {
  return Frequencies("FftFrequencies", n, /*real=*/false, spacing, dtype);
}
Tensor RfftFrequencies(int64_t n, double spacing, DType dtype) {
  return Frequencies("RfftFrequencies", n, /*real=*/true, spacing, dtype);
}

Tensor FftShift(const Tensor& x, const Axes& axes) { return Shifted("FftShift", x, axes, 1); }
Tensor IfftShift(const Tensor& x, const Axes& axes) { return Shifted("IfftShift", x, axes, -1); }

}  // namespace spool
