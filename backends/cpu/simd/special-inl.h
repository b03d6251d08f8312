// The error and gamma functions, on Packs. Included once for each instruction set.
#if defined(SPOOL_SIMD_SPECIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_SIMD_SPECIAL_INL_H_
#undef SPOOL_SIMD_SPECIAL_INL_H_
#else
#define SPOOL_SIMD_SPECIAL_INL_H_
#endif

#include <spool/backends/cpu/simd/math-inl.h>
#include <spool/base/platform/intrinsics.h>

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

// erf x is 1 - e^-(x + x q(x)). This is the q with nearly the least relative error in that, up to where it is 1.
template <class T>
struct ErfFit;

template <>
struct ErfFit<float> {
  static constexpr double kEnd = 4;
  static constexpr double kTerms[] = {0.12837917156407444,    0.6366193852730033,      0.10277779293763847,
                                      -0.019152904423283726,  -0.00016072106964760426, 0.0016673787146216374,
                                      -0.0006330422158336034, 0.00011770233993953683,  -9.263475351143368e-06};
};

template <>
struct ErfFit<double> {
  static constexpr double kEnd = 6;
  static constexpr double kTerms[] = {
      0.12837916709551256,     0.636619772367591,       0.10277260330131303,     -0.019128446993036334,
      -0.00020919485465771616, 0.0016962076754501803,   -0.0005901324581443163,  2.5904597895990704e-05,
      6.44202213908691e-05,    -2.957518716950797e-05,  3.1689651832503923e-06,  3.133771996560456e-06,
      -2.0379193091639475e-06, 5.711552224951147e-07,   -1.2005482148557777e-08, -6.559917560903406e-08,
      3.453675144763522e-08,   -1.0759825116764592e-08, 2.357568232083544e-09,   -3.755847650190303e-10,
      4.295915028107005e-11,   -3.3594689729238864e-12, 1.6123761555033944e-13,  -3.586292121257379e-15};
};

template <class Fit>
constexpr double TermOf(int i) {
  return Fit::kTerms[i];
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
  const V fit = Series<TermOf<ErfcFit<T>>, std::size(ErfcFit<T>::kTerms)>(MulAdd(size + size, reciprocal, V(-1)));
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

// The ratio of these polynomials is the normal tail over its bell, to 7e-9 until that underflows in f32.
struct TailNumerator {
  static constexpr double kTerms[] = {0.5, 0.437595, 0.182690157, 0.0404418164, 0.00408560195};
};
struct TailDenominator {
  static constexpr double kTerms[] = {1, 1.67307485, 1.20029698, 0.468025003, 0.101379179, 0.0102409628};
};

// 2^x from -1/2 to 1/2, to 1e-7.
struct PowerOfTwoFit {
  static constexpr double kTerms[] = {1, 0.693146978, 0.240222421, 0.0555073375, 0.00967151297, 0.00132647274};
};

// e^(-x^2 / 2), and the chance that a standard normal draw exceeds x, for an x from 0 to 40. They share their work.
template <class T>
HWY_INLINE Pack<T> MathNormalBell(Pack<T> x) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(T) == 4) {
    // One instruction scales by any power of two, into the subnormals too.
    const Pack<T> factor = -std::numbers::log2e / 2;
    const Pack<T> whole = MathRound(x * x * factor);
    const Pack<T> power = Series<TermOf<PowerOfTwoFit>, 6>(MulAdd(x * x, factor, -whole));
    return typename Pack<T>::Vector{_mm512_scalef_ps(power.raw.raw, whole.raw.raw)};
  }
#endif
  return sizeof(T) == 4 ? MathDecay(x * x * 0.5) : MathGaussian(x * (std::numbers::sqrt2 / 2));
}

template <class T>
HWY_INLINE Pack<T> MathNormalTail(Pack<T> x) {
  if constexpr (sizeof(T) == 4) {
    return Series<TermOf<TailNumerator>, 5>(x) / Series<TermOf<TailDenominator>, 6>(x) * MathNormalBell(x);
  } else {
    return MathErfc(x * (std::numbers::sqrt2 / 2)) * 0.5;
  }
}

template <class T>
HWY_INLINE Pack<T> MathErf(Pack<T> x) {
  const Pack<T> size = AtMost(MathAbs(x), ErfFit<T>::kEnd);
  const Pack<T> excess = Series<TermOf<ErfFit<T>>, std::size(ErfFit<T>::kTerms)>(size);
  return WithSignOf(Decay<T>(MulAdd(size, excess, size)).LessOne(), x);
}

#undef SPOOL_FUNCTOR
#define SPOOL_FUNCTOR static
#include <spool/ops/elementwise/polygamma.h>

template <class T>
T ScalarPolygamma(T order, T x) {
  return static_cast<T>(PolygammaSeries::At(order, x));
}

template <class T>
T ScalarLgamma(T x) {
  return static_cast<T>(LogGamma(x));
}

// Stirling's series for log gamma, and those for its first two derivatives, in every second power of 1 / x.
constexpr double kBernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
constexpr double StirlingTerm(int i) { return kBernoulli[i] / ((2 * i + 1) * (2 * i + 2)); }
constexpr double DigammaTerm(int i) { return kBernoulli[i] / (2 * i + 2); }
constexpr double TrigammaTerm(int i) { return kBernoulli[i]; }

// For a positive x, to the precision of f32. Around its two zeros, where the series would cancel, it is a cubic.
HWY_INLINE Pack<double> RoughLgamma(Pack<double> x) {
  using V = Pack<double>;
  constexpr int kSteps = 8;
  constexpr double kZeta2 = std::numbers::pi * std::numbers::pi / 6;
  constexpr double kZeta3 = 1.2020569031595943;
  const auto small = x < kSteps;
  V product = x;
  for (int i = 1; i < kSteps; ++i) product = product * (x + i);
  const V z = Select(small, x + kSteps, x);
  const V reciprocal = V(1) / z;
  const V series = MulAdd(reciprocal, Series<StirlingTerm, 5>(reciprocal * reciprocal), V(0.91893853320467274));
  const V far = MulAdd(z - 0.5, MathLog(z), series - z) - MathLog(Select(small, product, V(1)));
  const V second = Select(x < 1.5, V(0), V(1));
  const V d = x - 1 - second;
  const V cubic =
      MulAdd(MulAdd((second - kZeta3) * (1.0 / 3), d, (V(kZeta2) - second) * 0.5), d, second - std::numbers::egamma);
  return Select(MathAbs(d) < 1e-3, MulAdd(d, cubic, V(0)), far);
}

// For a positive x that is not tiny. The reciprocals that step it up share one division.
HWY_INLINE Pack<double> PositiveDigamma(Pack<double> x) {
  using V = Pack<double>;
  constexpr int kSteps = 12;
  const auto small = x < kSteps;
  V numerator = 1;
  V denominator = x;
  for (int i = 1; i < kSteps; ++i) {
    numerator = MulAdd(numerator, x + i, denominator);
    denominator = denominator * (x + i);
  }
  const V z = Select(small, x + kSteps, x);
  const V reciprocal = V(1) / z;
  const V tail = reciprocal * MulAdd(reciprocal, Series<DigammaTerm, 8>(reciprocal * reciprocal), V(0.5));
  return MathLog(z) - tail - Select(small, numerator / denominator, V(0));
}

// Its derivative, likewise.
HWY_INLINE Pack<double> PositiveTrigamma(Pack<double> x) {
  using V = Pack<double>;
  constexpr int kSteps = 13;
  const auto small = x < kSteps;
  V numerator = 1;
  V denominator = x * x;
  for (int i = 1; i < kSteps; ++i) {
    const V square = (x + i) * (x + i);
    numerator = MulAdd(numerator, square, denominator);
    denominator = denominator * square;
  }
  const V reciprocal = V(1) / Select(small, x + kSteps, x);
  const V tail = MulAdd(reciprocal, Series<TrigammaTerm, 8>(reciprocal * reciprocal), V(0.5));
  return MulAdd(reciprocal * reciprocal, tail, reciprocal) + Select(small, numerator / denominator, V(0));
}

template <Pack<double> (*kFunction)(Pack<double>), class T>
HWY_NOINLINE void InDoubles(T* lanes) {
  constexpr int64_t kWide = Pack<double>::kLanes;
  for (int64_t i = 0; i < Pack<T>::kLanes; i += kWide)
    StoreNarrow(kFunction(LoadWide(lanes + i, kWide)), lanes + i, kWide);
}

template <Pack<double> (*kFunction)(Pack<double>), class T>
HWY_INLINE Pack<T> InDoubles(Pack<T> x) {
  T lanes[Pack<T>::kLanes];
  x.Store(lanes);
  InDoubles<kFunction>(lanes);
  return Pack<T>::Load(lanes);
}

template <class T>
HWY_INLINE Pack<T> MathLgamma(Pack<T> x) {
  if constexpr (!HWY_NATIVE_FMA || sizeof(T) == 8) {
    return LaneByLane<T>(ScalarLgamma<T>, x);
  } else {
    const auto ordinary = (Pack<T>(0) < x) & (x < std::numeric_limits<T>::infinity());
    const Pack<T> result = InDoubles<RoughLgamma>(x);
    return AllOf(ordinary) ? result : Select(ordinary, result, LaneByLane<T>(ScalarLgamma<T>, x));
  }
}

template <class T>
HWY_INLINE Pack<T> MathPolygamma(Pack<T> order, Pack<T> x) {
  const auto ordinary =
      ((order == 0) | (order == 1)) & (Pack<T>(0x1p-120) < x) & (x < std::numeric_limits<T>::infinity());
  if (!HWY_NATIVE_FMA || AllOf(!ordinary)) return LaneByLane<T>(ScalarPolygamma<T>, order, x);
  Pack<T> result = 0;
  if (!AllOf(order == 1)) result = InDoubles<PositiveDigamma>(x);
  if (!AllOf(order == 0)) result = Select(order == 1, InDoubles<PositiveTrigamma>(x), result);
  return AllOf(ordinary) ? result : Select(ordinary, result, LaneByLane<T>(ScalarPolygamma<T>, order, x));
}

}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
