// The functions of <cmath> for Real, and choices that do not branch.
#pragma once

#include <spool/ops/op_list.h>
#include <spool/scalar/real_number.h>

#include <cmath>

namespace spool {
namespace internal {

template <class T>
concept RealOrNumber = std::is_arithmetic_v<T> || std::is_same_v<T, Real>;

template <class... T>
inline constexpr bool kHasReal = (std::is_same_v<T, Real> || ...);

}  // namespace internal

namespace scalar {

// Comparisons that do not branch. With a Real they give a Real that is 1 or 0, and with plain numbers a bool, so code
// that is templated on its scalar can use them.
#define SPOOL_COMPARISON(Name, symbol, op, first, second)           \
  template <internal::RealOrNumber A, internal::RealOrNumber B>     \
  auto Name(A a, B b) {                                             \
    if constexpr (internal::kHasReal<A, B>) {                       \
      return internal::ApplyToReals(ops::k##op##Id, first, second); \
    } else {                                                        \
      return a symbol b;                                            \
    }                                                               \
  }
SPOOL_COMPARISON(Less, <, Less, a, b)
SPOOL_COMPARISON(LessEqual, <=, LessEqual, a, b)
SPOOL_COMPARISON(Greater, >, Less, b, a)
SPOOL_COMPARISON(GreaterEqual, >=, LessEqual, b, a)
SPOOL_COMPARISON(Equal, ==, Equal, a, b)
SPOOL_COMPARISON(NotEqual, !=, NotEqual, a, b)
#undef SPOOL_COMPARISON

// `a` if the condition is not 0, and otherwise `b`. A NaN in the other does not spoil a derivative. Write the condition
// as Less(x, 0): x < 0 would have branched already.
template <internal::RealOrNumber Condition, internal::RealOrNumber A, internal::RealOrNumber B>
auto Where(Condition condition, A a, B b) {
  if constexpr (internal::kHasReal<Condition, A, B>) {
    return internal::ApplyToReals(ops::kWhereId, condition, a, b);
  } else {
    return condition ? a : b;
  }
}

// X(function, op). None of the functions that give a Real branches.
// clang-format off
#define SPOOL_UNARY_REAL_FUNCTIONS(X)                                                                              \
  X(abs, Abs) X(fabs, Abs) X(floor, Floor) X(ceil, Ceil) X(rint, Round) X(nearbyint, Round) X(sqrt, Sqrt)          \
  X(exp, Exp) X(expm1, Expm1) X(log, Log) X(log1p, Log1p) X(log2, Log2) X(log10, Log10) X(sin, Sin) X(cos, Cos)    \
  X(tan, Tan) X(asin, Asin) X(acos, Acos) X(atan, Atan) X(sinh, Sinh) X(cosh, Cosh) X(tanh, Tanh) X(asinh, Asinh)  \
  X(acosh, Acosh) X(atanh, Atanh) X(erf, Erf) X(erfc, Erfc) X(lgamma, Lgamma)
// clang-format on

#define SPOOL_DEFINE(function, Op) \
  inline Real function(Real x) { return internal::ApplyToReals(ops::k##Op##Id, x); }
// The functions of <cmath>, as a double has them.
SPOOL_UNARY_REAL_FUNCTIONS(SPOOL_DEFINE)
#undef SPOOL_DEFINE

// The functions of <cmath>, as a double has them.
Real cbrt(Real x);
Real exp2(Real x);
Real tgamma(Real x);
Real trunc(Real x);
Real round(Real x);
Real pow(Real base, Real exponent);
Real atan2(Real y, Real x);
Real hypot(Real a, Real b);
Real hypot(Real a, Real b, Real c);
Real fmod(Real a, Real b);
Real remainder(Real a, Real b);
Real copysign(Real magnitude, Real sign);
Real fdim(Real a, Real b);
Real ldexp(Real x, int exponent);
// These two round the product.
Real fma(Real a, Real b, Real c);
Real lerp(Real a, Real b, Real t);
// Where the two are equal, `a` gets the derivative. std::min and std::max work too, but they branch.
Real min(Real a, Real b);
Real max(Real a, Real b);
Real fmin(Real a, Real b);
Real fmax(Real a, Real b);

// These branch.
bool isnan(Real x);
bool isinf(Real x);
bool isfinite(Real x);
bool signbit(Real x);

}  // namespace scalar

using scalar::Equal, scalar::Greater, scalar::GreaterEqual, scalar::Less, scalar::LessEqual, scalar::NotEqual,
    scalar::Where;

}  // namespace spool

// Much existing code says std::sin(x), and would not find a function in Real's own namespace.
namespace std {

#define SPOOL_USE(function, Op) using spool::scalar::function;
SPOOL_UNARY_REAL_FUNCTIONS(SPOOL_USE)
#undef SPOOL_USE
#undef SPOOL_UNARY_REAL_FUNCTIONS

using spool::scalar::cbrt, spool::scalar::exp2, spool::scalar::tgamma, spool::scalar::trunc, spool::scalar::round,
    spool::scalar::pow, spool::scalar::atan2, spool::scalar::hypot, spool::scalar::fmod, spool::scalar::remainder,
    spool::scalar::copysign, spool::scalar::fdim, spool::scalar::ldexp, spool::scalar::fma, spool::scalar::lerp,
    spool::scalar::fmin, spool::scalar::fmax, spool::scalar::isnan, spool::scalar::isinf, spool::scalar::isfinite,
    spool::scalar::signbit;

}  // namespace std
