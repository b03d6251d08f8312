#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/statistics.h>

#include <algorithm>
#include <cmath>

namespace spool {
namespace {

using internal::kKeep;
using internal::PublicCall;

// The norm of an f64 `x`, with its axes kept. `rescale` keeps the powers in range.
Tensor PowerNorm(const Tensor& x, const Axes& axes, double ord, bool rescale) {
  if (rescale && x.size() > 0) {
    const Tensor sizes = Abs(StopGradient(x));
    const Tensor extreme = ord > 0 ? Max(sizes, axes, kKeep) : Min(sizes, axes, kKeep);
    // The gradient passes through the unit and its reciprocal, which must leave it room.
    const Tensor unit = Where(extreme == 0 || !IsFinite(extreme), 1, Clip(extreme, 1e-280, 1e280));
    return PowerNorm(x / unit, axes, ord, false) * unit;
  }
  const Tensor sum = Sum(ord == 2 ? Square(x) : Pow(Abs(x), ord), axes, kKeep);
  const Tensor root = ord == 2 ? Sqrt(sum) : Pow(sum, 1 / ord);
  return Where(root == 0, 0, root);
}

// Gives the number that a variance divides by.
double CheckSpread(PublicCall& call, const Tensor& x, const Axes& axes, const VarOptions& options) {
  call.Check(internal::CheckFloating(x));
  if (!std::isfinite(options.correction)) call.Refuse("the correction must be finite, but it is ", options.correction);
  double count = 1;
  for (const int64_t axis : call.DistinctAxes(x, axes)) count *= x.rank() > 0 ? static_cast<double>(x.dim(axis)) : 1;
  return count > 0 ? std::max(count - options.correction, 0.0) : 0;
}

// The axes have size 1 by now, so the sum only drops them.
Tensor Finished(const Tensor& kept, const Axes& axes, bool keep_dims, DType dtype) {
  return Cast(keep_dims ? kept : Sum(kept, axes), dtype);
}

}  // namespace

Tensor internal::Centred(const Tensor& x, const Axes& axes) {
  // The rounding of a large mean can exceed the spread around it. Centring again takes that error out.
  const Tensor rough = x - Mean(StopGradient(x), axes, kKeep);
  return rough - Mean(rough, axes, kKeep);
}

Tensor Var(const Tensor& x) { return Var(x, Axes::Iota(x.rank())); }
Tensor Std(const Tensor& x) { return Std(x, Axes::Iota(x.rank())); }
Tensor Norm(const Tensor& x) { return Norm(x, Axes::Iota(x.rank())); }

Tensor Var(const Tensor& x, const Axes& axes, const VarOptions& options) {
  PublicCall call("Var", x);
  if (IsComplex(x.dtype())) return Var(RealPart(x), axes, options) + Var(ImagPart(x), axes, options);
  const double divisor = CheckSpread(call, x, axes, options);
  if (call.failed()) return call.error();
  return internal::Fused([&] {
    const Tensor centred = internal::Centred(Cast(x, DType::kF64), axes);
    // Dividing first keeps the squares from overflowing before the variance does.
    if (divisor > 1) return Cast(Sum(centred * (centred / divisor), axes, {options.keep_dims}), x.dtype());
    return Cast(Sum(Square(centred), axes, {options.keep_dims}) / divisor, x.dtype());
  });
}

Tensor Std(const Tensor& x, const Axes& axes, const VarOptions& options) {
  PublicCall call("Std", x);
  if (IsComplex(x.dtype())) return Hypot(Std(RealPart(x), axes, options), Std(ImagPart(x), axes, options));
  const double divisor = CheckSpread(call, x, axes, options);
  if (call.failed()) return call.error();
  return internal::Fused([&] {
    const Tensor length = PowerNorm(internal::Centred(Cast(x, DType::kF64), axes), axes, 2, x.dtype() == DType::kF64);
    return Finished(length / std::sqrt(divisor), axes, options.keep_dims, x.dtype());
  });
}

Tensor Norm(const Tensor& x, const Axes& axes, const NormOptions& options) {
  PublicCall call("Norm", x);
  const double ord = options.ord;
  if (IsComplex(x.dtype())) {
    // Abs has no second derivative at 0, where the Euclidean norm of the whole may well have one.
    if (ord != 2) return Norm(Abs(x), axes, options);
    const Axes named = call.DistinctAxes(x, axes);
    if (call.failed()) return call.error();
    const Tensor length = Norm(ViewAsReal(x), (x.rank() > 0 ? named : Axes()).Then(-1), options);
    return options.keep_dims ? Squeeze(length, -1) : length;
  }
  const ReduceOptions reduce{options.keep_dims};
  call.Check(internal::CheckFloating(x));
  if (std::isnan(ord)) call.Refuse("ord must not be NaN");
  for (const int64_t axis : call.DistinctAxes(x, axes)) {
    if (ord < 0 && x.rank() > 0 && x.dim(axis) == 0) call.Refuse("axis ", axis, " of ", x, " is empty");
  }
  if (call.failed()) return call.error();
  return internal::Fused([&] {
    if (ord == 0) return Cast(Sum(x != 0, axes, reduce), x.dtype());
    if (ord == 1) return Sum(Abs(x), axes, reduce);
    if (std::isinf(ord)) return ord > 0 ? Max(Abs(x), axes, reduce) : Min(Abs(x), axes, reduce);
    const Tensor kept = PowerNorm(Cast(x, DType::kF64), axes, ord, ord != 2 || x.dtype() == DType::kF64);
    return Finished(kept, axes, options.keep_dims, x.dtype());
  });
}

}  // namespace spool
