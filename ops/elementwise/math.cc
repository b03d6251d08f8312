#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/array/refusals.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/elementwise/scalars.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>

#include <cmath>

namespace spool {
namespace {

using internal::Bound;
using internal::Elementwise;
using internal::PublicCall;

Tensor& Update(const OpDef& def, Tensor& target, Operand& b) {
  // In `x += x`, the second operand borrows the target, which must then not be given up.
  Operand a = b.tensor().handle() == target.handle() ? Operand(target) : Operand(std::move(target));
  return target = Elementwise(def, a, b);
}

DType DTypeOf(const Operand& x) { return x.number() ? x.number()->dtype() : x.tensor().dtype(); }

Tensor Dividing(const OpDef& def, Operand& a, Operand& b) {
  if (IsDifferentiable(DTypeOf(a)) || IsDifferentiable(DTypeOf(b))) return Elementwise(def, a, b);
  PublicCall call(def.name);
  if (!b.number()) {
    Operand checked = OpCall(ops::kCheckDivisor, b.tensor()).Run();
    return Elementwise(def, a, checked);
  }
  return b.number()->ToDouble() == 0 ? call.Fail(internal::DivisionByZero()) : Elementwise(def, a, b);
}

// If `bound` is a number, fits it to the dtype of the tensor `x`.
void FitBound(Operand& bound, Bound side, const Operand& x) {
  if (bound.number() && !x.number()) bound = FittedBound(*bound.number(), side, x.tensor().dtype());
}

Tensor Bounded(const OpDef& def, Bound side, Operand& a, Operand& b) {
  FitBound(a, side, b);
  FitBound(b, side, a);
  return Elementwise(def, a, b);
}

bool HasDTypeOf(const std::optional<Operand>& bound, const Tensor& x) {
  return !bound || bound->number() || bound->tensor().dtype() == x.dtype();
}

// The powers that a few products or a root give, within the accuracy of any other. Undefined for the rest.
Tensor SimplePower(const Tensor& base, double exponent) {
  if (exponent != 3 && exponent != 4 && exponent != -1 && exponent != -2 && std::abs(exponent) != 0.5) return {};
  return internal::Fused([&] {
    const auto power = [&](const Tensor& x) {
      if (exponent > 1) return exponent == 3 ? Square(x) * x : Square(Square(x));
      if (exponent <= -1) return exponent == -1 ? Reciprocal(x) : Square(Reciprocal(x));
      // Unlike a root, a power takes -0 for 0, and -inf for inf.
      Tensor radicand = Where(x == -INFINITY, INFINITY, x + 0);
      return exponent > 0 ? Sqrt(std::move(radicand)) : Rsqrt(std::move(radicand));
    };
    return Cast(power(internal::Widen(base)), base.dtype());
  });
}

}  // namespace

// (integers) -> the same, or an error if one is 0. An elementwise loop cannot fail, so this goes before one.
constinit const OpDef ops::kCheckDivisor{
    .name = "CheckDivisor", .id = kCheckDivisorId, .shape_rule = SameAsInputShape, .batching = internal::OneMoreAxis};

Tensor Neg(Operand x) { return Elementwise(ops::kNeg, x); }
Tensor Abs(Operand x) { return Elementwise(ops::kAbs, x); }
Tensor Sign(Operand x) { return Elementwise(ops::kSign, x); }
Tensor Floor(Operand x) { return Elementwise(ops::kFloor, x); }
Tensor Ceil(Operand x) { return Elementwise(ops::kCeil, x); }
Tensor Round(Operand x) { return Elementwise(ops::kRound, x); }
Tensor Square(Operand x) { return Elementwise(ops::kSquare, x); }
Tensor Reciprocal(Operand x) { return Elementwise(ops::kReciprocal, x); }
Tensor Sqrt(Operand x) { return Elementwise(ops::kSqrt, x); }
Tensor Rsqrt(Operand x) { return Elementwise(ops::kRsqrt, x); }
Tensor Exp(Operand x) { return Elementwise(ops::kExp, x); }
Tensor Expm1(Operand x) { return Elementwise(ops::kExpm1, x); }
Tensor Log(Operand x) { return Elementwise(ops::kLog, x); }
Tensor Log1p(Operand x) { return Elementwise(ops::kLog1p, x); }
Tensor Log2(Operand x) { return Elementwise(ops::kLog2, x); }
Tensor Log10(Operand x) { return Elementwise(ops::kLog10, x); }
Tensor Sin(Operand x) { return Elementwise(ops::kSin, x); }
Tensor Cos(Operand x) { return Elementwise(ops::kCos, x); }
Tensor Tan(Operand x) { return Elementwise(ops::kTan, x); }
Tensor Asin(Operand x) { return Elementwise(ops::kAsin, x); }
Tensor Acos(Operand x) { return Elementwise(ops::kAcos, x); }
Tensor Atan(Operand x) { return Elementwise(ops::kAtan, x); }
Tensor Sinh(Operand x) { return Elementwise(ops::kSinh, x); }
Tensor Cosh(Operand x) { return Elementwise(ops::kCosh, x); }
Tensor Tanh(Operand x) { return Elementwise(ops::kTanh, x); }
Tensor Asinh(Operand x) { return Elementwise(ops::kAsinh, x); }
Tensor Acosh(Operand x) { return Elementwise(ops::kAcosh, x); }
Tensor Atanh(Operand x) { return Elementwise(ops::kAtanh, x); }
Tensor Lgamma(Operand x) { return Elementwise(ops::kLgamma, x); }
Tensor Erf(Operand x) { return Elementwise(ops::kErf, x); }
Tensor Erfc(Operand x) { return Elementwise(ops::kErfc, x); }

Tensor Add(Operand a, Operand b) { return Elementwise(ops::kAdd, a, b); }
Tensor Sub(Operand a, Operand b) { return Elementwise(ops::kSub, a, b); }
Tensor Mul(Operand a, Operand b) { return Elementwise(ops::kMul, a, b); }
Tensor Div(Operand a, Operand b) { return Elementwise(ops::kDiv, a, b); }
Tensor Maximum(Operand a, Operand b) { return Bounded(ops::kMaximum, Bound::kLower, a, b); }
Tensor Minimum(Operand a, Operand b) { return Bounded(ops::kMinimum, Bound::kUpper, a, b); }
Tensor Atan2(Operand y, Operand x) { return Elementwise(ops::kAtan2, y, x); }
Tensor Hypot(Operand a, Operand b) { return Elementwise(ops::kHypot, a, b); }
Tensor LogAddExp(Operand a, Operand b) { return Elementwise(ops::kLogAddExp, a, b); }
Tensor Xlogy(Operand x, Operand y) { return Elementwise(ops::kXlogy, x, y); }
Tensor FloorDiv(Operand a, Operand b) { return Dividing(ops::kFloorDiv, a, b); }
Tensor Remainder(Operand a, Operand b) { return Dividing(ops::kRemainder, a, b); }
Tensor ChainProduct(Operand a, Operand b) { return Elementwise(ops::kChainProduct, a, b); }

Tensor Pow(Operand base, Operand exponent) {
  PublicCall call("Pow");
  if (exponent.number() && !base.number() && IsFloating(base.tensor().dtype())) {
    if (exponent.number()->ToDouble() == 2) return Square(std::move(base));
    if (Tensor power = SimplePower(base.tensor(), exponent.number()->ToDouble()); power.defined()) return power;
  }
  if (!IsDifferentiable(DTypeOf(base)) && exponent.number() && IsInteger(DTypeOf(exponent)) &&
      exponent.number()->ToDouble() < 0) {
    return call.Refuse("an integer to a negative power is not an integer; Cast it first");
  }
  return Elementwise(ops::kPow, base, exponent);
}

Tensor Digamma(Operand x) {
  const PublicCall call("Digamma");
  return Polygamma(0, std::move(x));
}

Tensor Polygamma(int order, Operand x) {
  PublicCall call("Polygamma");
  if (order < 0 || order > 100) return call.Refuse("the order must be between 0 and 100, but it is ", order);
  Operand number(order);
  return Elementwise(ops::kPolygamma, number, x);
}

Tensor DivNoNan(Operand a, Operand b) {
  const PublicCall call("DivNoNan");
  return internal::Fused([&] {
    Tensor quotient = std::move(a) / b.Borrow();
    const Tensor divisor = b.number() ? internal::Immediate(*b.number(), quotient.dtype()) : b.tensor();
    return Where(divisor == 0, 0, std::move(quotient));
  });
}

Tensor Clip(Operand x, std::optional<Operand> min, std::optional<Operand> max) {
  PublicCall call("Clip");
  if (!min && !max) return call.Refuse("needs a lower or an upper bound");
  const bool one_dtype =
      !x.number() && IsFloating(DTypeOf(x)) && HasDTypeOf(min, x.tensor()) && HasDTypeOf(max, x.tensor());
  if (min && max && !one_dtype) return Clip(Clip(std::move(x), std::move(min), {}), {}, std::move(max));
  if (!IsFloating(DTypeOf(x)) && !IsFloating(DTypeOf(min ? *min : *max))) {
    return min ? Maximum(std::move(x), std::move(*min)) : Minimum(std::move(x), std::move(*max));
  }
  if (min) FitBound(*min, Bound::kLower, x);
  if (max) FitBound(*max, Bound::kUpper, x);
  Operand lowest(-INFINITY);
  Operand highest(INFINITY);
  return internal::Promoted(ops::kClip, {&x, min ? &*min : &lowest, max ? &*max : &highest});
}

Tensor operator+(Operand a, Operand b) { return Elementwise(ops::kAdd, a, b); }
Tensor operator-(Operand a, Operand b) { return Elementwise(ops::kSub, a, b); }
Tensor operator*(Operand a, Operand b) { return Elementwise(ops::kMul, a, b); }
Tensor operator/(Operand a, Operand b) { return Elementwise(ops::kDiv, a, b); }

Tensor& operator+=(Tensor& a, Operand b) { return Update(ops::kAdd, a, b); }
Tensor& operator-=(Tensor& a, Operand b) { return Update(ops::kSub, a, b); }
Tensor& operator*=(Tensor& a, Operand b) { return Update(ops::kMul, a, b); }
Tensor& operator/=(Tensor& a, Operand b) { return Update(ops::kDiv, a, b); }

}  // namespace spool
