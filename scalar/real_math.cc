// The functions of <cmath> that are not one elementwise op.
#include <spool/scalar/real_math.h>

namespace spool::scalar {
namespace {

using internal::ApplyToReals;

// -x where `sign` is negative. Of x itself that is abs(x), but with a slope at 0.
Real FlippedBy(Real sign, Real x) { return Where(Less(sign, 0), -x, x); }

// The reciprocal shows the sign of a zero.
Real HasSignBit(Real x) { return Less(x + 1 / x, 0); }

}  // namespace

// One step of Newton's method makes up for the rounding of a third.
Real cbrt(Real x) {
  const Real size = FlippedBy(x, x);
  const Real root = pow(size, 1.0 / 3);
  const Real refined = root + (size / (root * root) - root) / 3;
  return FlippedBy(x, Where(ApplyToReals(ops::kIsFiniteId, refined), refined, root));
}

Real exp2(Real x) { return pow(2, x); }

// Left of zero, the sign changes at each whole number.
Real tgamma(Real x) { return FlippedBy(Where(Less(x, 0), fmod(floor(x), 2), 0), exp(lgamma(x))); }

Real trunc(Real x) { return Where(Less(x, 0), ceil(x), floor(x)); }

Real round(Real x) {
  const Real whole = floor(abs(x));
  return FlippedBy(x, Where(Less(abs(x) - whole, 0.5), whole, whole + 1));
}

Real pow(Real base, Real exponent) {
  const bool squares = exponent.is_constant() && static_cast<double>(exponent) == 2;
  return squares ? base * base : ApplyToReals(ops::kPowId, base, exponent);
}

Real atan2(Real y, Real x) { return ApplyToReals(ops::kAtan2Id, y, x); }
Real hypot(Real a, Real b) { return ApplyToReals(ops::kHypotId, a, b); }
Real hypot(Real a, Real b, Real c) { return hypot(hypot(a, b), c); }
Real fmod(Real a, Real b) { return FlippedBy(a, ApplyToReals(ops::kRemainderId, FlippedBy(a, a), abs(b))); }
Real remainder(Real a, Real b) { return a - b * rint(a / b); }
Real copysign(Real magnitude, Real sign) {
  return Where(Equal(HasSignBit(magnitude), HasSignBit(sign)), magnitude, -magnitude);
}
Real fdim(Real a, Real b) { return Where(LessEqual(a, b), 0, a - b); }
Real ldexp(Real x, int exponent) {
  return x * std::ldexp(1.0, exponent / 2) * std::ldexp(1.0, exponent - exponent / 2);
}
Real fma(Real a, Real b, Real c) { return a * b + c; }
Real lerp(Real a, Real b, Real t) { return (1 - t) * a + t * b; }

Real min(Real a, Real b) { return Where(Less(b, a), b, a); }
Real max(Real a, Real b) { return Where(Less(a, b), b, a); }
Real fmin(Real a, Real b) { return Where(NotEqual(a, a), b, min(a, b)); }
Real fmax(Real a, Real b) { return Where(NotEqual(a, a), b, max(a, b)); }

bool isnan(Real x) { return static_cast<bool>(ApplyToReals(ops::kIsNanId, x)); }
bool isinf(Real x) { return static_cast<bool>(ApplyToReals(ops::kIsInfId, x)); }
bool isfinite(Real x) { return static_cast<bool>(ApplyToReals(ops::kIsFiniteId, x)); }
bool signbit(Real x) { return static_cast<bool>(HasSignBit(x)); }

}  // namespace spool::scalar
