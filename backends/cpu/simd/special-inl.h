// The error and gamma functions, on Packs. Included once for each instruction set.
#if defined(SPOOL_SIMD_SPECIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_SIMD_SPECIAL_INL_H_
#undef SPOOL_SIMD_SPECIAL_INL_H_
#else
#define SPOOL_SIMD_SPECIAL_INL_H_
#endif

#include <spool/backends/cpu/simd/math-inl.h>

#include <iterator>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {

// (x + 2) e^(x^2) erfc(x), for x from 0 to kEnd, in powers of t = (x - 2) / (x + 2): the polynomial that equals it at
// the Chebyshev nodes of that range of t. At kEnd, erfc has underflowed.
template <class T>
struct ErfcFit;

template <>
struct ErfcFit<float> {
  static constexpr double kEnd = 10.5;
  static constexpr double kTerms[] = {1.02158272,     -0.68716073,    0.279471755,   -0.0364413373,
                                      -0.021505367,   0.00647308258,  0.00306063495, -0.000825577008,
                                      -0.00058774458, 4.19188327e-05, 6.54004689e-05};
};

template <>
struct ErfcFit<double> {
  static constexpr double kEnd = 27.5;
  static constexpr double kTerms[] = {
      1.021582705242023,      -0.6871606844138107,     0.2794720925560551,      -0.036442231506866145,
      -0.021510661889504602,  0.006479185067210405,    0.003090612059599191,    -0.0008372960523250398,
      -0.0006630735096227081, 3.437132619269047e-05,   0.00014447076697087367,  3.414963089338321e-05,
      -2.169616993400423e-05, -1.6124079842743413e-05, -1.1265293376194555e-06, 3.652734322335869e-06,
      2.0068215106396427e-06, -1.4496111109509068e-08, -5.843913751110685e-07,  -3.050453953398483e-07,
      1.7572700334603503e-08, 9.743583355169731e-08,   3.816919434898955e-08,   -6.933808973958026e-09,
      -8.926828074886993e-09, -1.8948410160437267e-09};
};

template <class T>
constexpr double ErfcTerm(int i) {
  return ErfcFit<T>::kTerms[i];
}

// (erf x / (2 / sqrt(pi)) - x) / x^3, times that constant.
constexpr double ErfTerm(int i) {
  return (i % 2 == 0 ? -2 : 2) * std::numbers::inv_sqrtpi / (Factorial(i + 1) * (2 * i + 3));
}

// e^(-x^2), apart from the rounding of that square.
template <class T>
HWY_INLINE Pack<T> MathGaussian(Pack<T> x) {
  const Pack<T> size = AtMost(MathAbs(x), ErfcFit<T>::kEnd);
  return MathDecay(size * size);
}

// erfc |x|.
template <class T>
HWY_INLINE Pack<T> UpperTail(Pack<T> x) {
  using V = Pack<T>;
  const V size = AtMost(MathAbs(x), ErfcFit<T>::kEnd);
  const V reciprocal = V(1) / (size + 2);
  const V fit = Series<ErfcTerm<T>, std::size(ErfcFit<T>::kTerms)>(MulAdd(size + size, reciprocal, V(-1)));
  // Puts back, to first order, what rounding took from the quotient and from the square.
  const V quotient = fit * reciprocal;
  const V remainder = MulAdd(-quotient, size, MulAdd(quotient, V(-2), fit));
  const V lost = MulAdd(quotient, MulAdd(-size, size, size * size), remainder * reciprocal);
  return (quotient + lost) * MathGaussian(x);
}

template <class T>
HWY_INLINE Pack<T> MathErfc(Pack<T> x) {
  if (!HWY_NATIVE_FMA) return LaneByLane<T>(std::erfc, x);
  const Pack<T> tail = UpperTail(x);
  return Select(x < 0, Pack<T>(2) - tail, tail);
}

template <class T>
HWY_INLINE Pack<T> MathErf(Pack<T> x) {
  using V = Pack<T>;
  const V size = MathAbs(x);
  const V excess = MulAdd(x * x, Series<ErfTerm, Format<T>::kErfTerms>(x * x), V(2 * std::numbers::inv_sqrtpi - 1));
  return WithSignOf(Select(size < 0.9, MulAdd(size, excess, size), V(1) - MathErfc(size)), x);
}

#undef SPOOL_FUNCTOR
#define SPOOL_FUNCTOR static
#include <spool/ops/elementwise/polygamma.h>

template <class T>
T ScalarPolygamma(T order, T x) {
  return static_cast<T>(PolygammaSeries::At(order, x));
}

// std::lgamma writes to a global.
template <class T>
T ScalarLgamma(T x) {
  int sign = 0;
  return static_cast<T>(lgamma_r(x, &sign));
}

template <class T>
HWY_INLINE Pack<T> MathLgamma(Pack<T> x) {
  return LaneByLane<T>(ScalarLgamma<T>, x);
}

template <class T>
HWY_INLINE Pack<T> MathPolygamma(Pack<T> order, Pack<T> x) {
  return LaneByLane<T>(ScalarPolygamma<T>, order, x);
}

}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
