// The shared functors, over the values of one CUDA thread: float, double and Integer. NVRTC reads this file too.
#pragma once

#include <spool/backends/cuda/kernels/packs.cuh>

namespace spool::internal::cuda {

// Any integer or bool, while it is computed with. It wraps around, which nvcc does not promise for a signed type.
struct Integer {
  using Bits = unsigned long long;

  Integer() = default;
  SPOOL_DEVICE explicit Integer(int64_t number) : value(number) {}

  SPOOL_DEVICE static Integer Wrapped(Bits bits) { return Integer(static_cast<int64_t>(bits)); }
  SPOOL_DEVICE Bits bits() const { return static_cast<Bits>(value); }

  SPOOL_DEVICE Integer operator-() const { return Wrapped(0 - bits()); }
  SPOOL_DEVICE Integer operator+(Integer other) const { return Wrapped(bits() + other.bits()); }
  SPOOL_DEVICE Integer operator-(Integer other) const { return Wrapped(bits() - other.bits()); }
  SPOOL_DEVICE Integer operator*(Integer other) const { return Wrapped(bits() * other.bits()); }
  SPOOL_DEVICE bool operator==(Integer other) const { return value == other.value; }
  SPOOL_DEVICE bool operator<(Integer other) const { return value < other.value; }
  SPOOL_DEVICE bool operator<=(Integer other) const { return value <= other.value; }
  // These three are for bools.
  SPOOL_DEVICE bool operator!() const { return value == 0; }
  SPOOL_DEVICE bool operator&(Integer other) const { return (value & other.value) != 0; }
  SPOOL_DEVICE bool operator|(Integer other) const { return (value | other.value) != 0; }

  int64_t value;
};

template <class V>
SPOOL_DEVICE V Select(bool condition, V a, V b) {
  return condition ? a : b;
}
template <class V>
SPOOL_DEVICE V Select(Integer condition, V a, V b) {
  return condition.value != 0 ? a : b;
}
SPOOL_DEVICE bool AllOf(bool condition) { return condition; }

SPOOL_DEVICE Integer MathAbs(Integer x) { return x.value < 0 ? -x : x; }
SPOOL_DEVICE Integer MathRound(Integer x) { return x; }
SPOOL_DEVICE Integer MathFloor(Integer x) { return x; }
SPOOL_DEVICE Integer MathCeil(Integer x) { return x; }
SPOOL_DEVICE Integer MathQuotient(Integer a, Integer b) {
  return b.value == -1 ? -a : Integer(b.value == 0 ? 0 : a.value / b.value);
}
SPOOL_DEVICE Integer MathFmod(Integer a, Integer b) { return a - MathQuotient(a, b) * b; }

// A negative exponent gives the whole part of the reciprocal.
SPOOL_DEVICE Integer MathPow(Integer base, Integer exponent) {
  Integer result(1);
  if (exponent.value < 0) return MathAbs(base) == result ? Select(exponent.value % 2 == 0, result, base) : Integer(0);
  for (int64_t left = exponent.value; left > 0; left /= 2, base = base * base) {
    if (left % 2 == 1) result = result * base;
  }
  return result;
}

#define SPOOL_MATH1(Name, function)                                 \
  SPOOL_DEVICE float Math##Name(float x) { return function##f(x); } \
  SPOOL_DEVICE double Math##Name(double x) { return function(x); }
#define SPOOL_MATH2(Name, function)                                             \
  SPOOL_DEVICE float Math##Name(float a, float b) { return function##f(a, b); } \
  SPOOL_DEVICE double Math##Name(double a, double b) { return function(a, b); }
// clang-format off
SPOOL_MATH1(Abs, fabs)     SPOOL_MATH1(Floor, floor)  SPOOL_MATH1(Ceil, ceil)    SPOOL_MATH1(Round, rint)
SPOOL_MATH1(Sqrt, sqrt)    SPOOL_MATH1(Exp, exp)      SPOOL_MATH1(Expm1, expm1)  SPOOL_MATH1(Log, log)
SPOOL_MATH1(Log1p, log1p)  SPOOL_MATH1(Log2, log2)    SPOOL_MATH1(Log10, log10)  SPOOL_MATH1(Sin, sin)
SPOOL_MATH1(Cos, cos)      SPOOL_MATH1(Tan, tan)      SPOOL_MATH1(Asin, asin)    SPOOL_MATH1(Acos, acos)
SPOOL_MATH1(Atan, atan)    SPOOL_MATH1(Sinh, sinh)    SPOOL_MATH1(Cosh, cosh)    SPOOL_MATH1(Tanh, tanh)
SPOOL_MATH1(Asinh, asinh)  SPOOL_MATH1(Acosh, acosh)  SPOOL_MATH1(Atanh, atanh)  SPOOL_MATH1(Lgamma, lgamma)  // NOLINT
SPOOL_MATH1(Erf, erf)      SPOOL_MATH1(Erfc, erfc)
SPOOL_MATH2(Pow, pow)      SPOOL_MATH2(Atan2, atan2)  SPOOL_MATH2(Hypot, hypot)  SPOOL_MATH2(Fmod, fmod)
#undef SPOOL_MATH1
#undef SPOOL_MATH2

template <class V>
SPOOL_DEVICE V MathQuotient(V a, V b) { return a / b; }
template <class V>
SPOOL_DEVICE V MathDecay(V x) { return MathExp(-MathAbs(x)); }
// clang-format on

// Exp(-x^2 / 2), and the chance that a standard normal draw exceeds x.
template <class V>
SPOOL_DEVICE V MathNormalBell(V x) {
  return MathExp(V(-0.5) * x * x);
}
template <class V>
SPOOL_DEVICE V MathNormalTail(V x) {
  return V(0.5) * MathErfc(x * V(0.70710678118654752));
}

#define SPOOL_FUNCTOR SPOOL_DEVICE static
#include <spool/ops/elementwise/polygamma.h>

// The series cancels too much for f32.
template <class V>
SPOOL_DEVICE V MathPolygamma(V order, V x) {
  return static_cast<V>(PolygammaSeries::At(order, x));
}

#include <spool/ops/elementwise/functors.h>
#undef SPOOL_FUNCTOR

}  // namespace spool::internal::cuda
