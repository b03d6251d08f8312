#include <spool/base/platform/intrinsics.h>
#include <spool/ir/scalar/scalar_graph.h>

#include <cmath>
#include <numbers>

namespace spool::internal {
namespace {

namespace on_doubles {

double Select(bool condition, double a, double b) { return condition ? a : b; }
bool AllOf(bool condition) { return condition; }

// clang-format off
#define SPOOL_FROM_LIBM(X)                                                                                         \
  X(Abs, fabs) X(Floor, floor) X(Ceil, ceil) X(Round, nearbyint) X(Sqrt, sqrt) X(Exp, exp) X(Expm1, expm1)         \
  X(Log, log) X(Log1p, log1p) X(Log2, log2) X(Log10, log10) X(Sin, sin) X(Cos, cos) X(Tan, tan) X(Asin, asin)      \
  X(Acos, acos) X(Atan, atan) X(Sinh, sinh) X(Cosh, cosh) X(Tanh, tanh) X(Asinh, asinh) X(Acosh, acosh)            \
  X(Atanh, atanh) X(Erf, erf) X(Erfc, erfc) X(Pow, pow) X(Atan2, atan2) X(Hypot, hypot) X(Fmod, fmod)
// clang-format on
#define SPOOL_MATH(Name, function) \
  double Math##Name(auto... x) { return std::function(x...); }
SPOOL_FROM_LIBM(SPOOL_MATH)
#undef SPOOL_MATH
#undef SPOOL_FROM_LIBM

#define SPOOL_FUNCTOR static
#include <spool/ops/elementwise/polygamma.h>

double MathLgamma(double x) { return LogGamma(x); }
double MathPolygamma(double order, double x) { return PolygammaSeries::At(order, x); }
double MathQuotient(double a, double b) { return a / b; }
double MathDecay(double x) { return std::exp(-std::fabs(x)); }
double MathNormalBell(double x) { return std::exp(-x * x / 2); }
double MathNormalTail(double x) { return std::erfc(x / std::numbers::sqrt2) / 2; }

#include <spool/ops/elementwise/functors.h>
#undef SPOOL_FUNCTOR

template <class Functor, int kArity, Domain kDomain, Form kForm>
double Applied(double a, double b, double c) {
  using V = std::conditional_t<kDomain == Domain::kBool, bool, double>;
  if constexpr (kForm == Form::kSelect) {
    return Functor::Apply(a != 0, b, c);
  } else if constexpr (kArity == 1) {
    return Functor::Apply(static_cast<V>(a));
  } else if constexpr (kArity == 2) {
    return Functor::Apply(static_cast<V>(a), static_cast<V>(b));
  } else {
    return Functor::Apply(a, b, c);
  }
}

}  // namespace on_doubles

}  // namespace

double EvaluateScalar(ScalarOp op, double a, double b, double c) {
  switch (op) {
#define SPOOL_CASE(Name, arity, domain, form) \
  case ops::k##Name##Id:                      \
    return on_doubles::Applied<on_doubles::Name##Functor, arity, Domain::domain, Form::form>(a, b, c);
    SPOOL_ELEMENTWISE_OPS(SPOOL_CASE)
#undef SPOOL_CASE
    default: return a;
  }
}

}  // namespace spool::internal
