// Powers and remainders, on Packs. Included once for each instruction set.
//
// Both need the exact errors of products, which fused multiply-adds give. Rare lanes go to the C library.
#if defined(SPOOL_SIMD_POWER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_SIMD_POWER_INL_H_
#undef SPOOL_SIMD_POWER_INL_H_
#else
#define SPOOL_SIMD_POWER_INL_H_
#endif

#include <spool/backends/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {

// A number as the sum of two, of which the second is about the rounding error of the first.
template <class T>
struct TwoParts {
  using V = Pack<T>;

  // For |a| >= |b|, or a = 0.
  static HWY_INLINE TwoParts Sum(V a, V b) { return {a + b, a - (a + b) + b}; }
  HWY_INLINE TwoParts operator*(TwoParts other) const {
    const V product = high * other.high;
    return {product, MulAdd(high, other.low, MulAdd(low, other.high, MulAdd(high, other.high, -product)))};
  }

  V high;
  V low;
};

// Of a positive, finite x. As in Logarithm, it is n log 2 + 2 atanh(s).
template <class T>
HWY_INLINE TwoParts<T> PreciseLog(Pack<T> x) {
  using V = Pack<T>;
  using Parts = TwoParts<T>;
  const Logarithm<T> log(x);
  const Parts divisor = Parts::Sum(2, log.f);
  const V reciprocal = V(1) / divisor.high;
  const V rough = log.f * reciprocal;
  const Parts s{rough, MulAdd(-rough, divisor.low, MulAdd(-rough, divisor.high, log.f)) * reciprocal};
  const Parts square = s * s;

  constexpr auto kTwoThirds = static_cast<T>(2.0 / 3);
  constexpr double kRest = sizeof(T) == 4 ? 2.0 / 3 - kTwoThirds : 0x1p-53 / 3;
  const V later = Series<AtanhTerm, Format<T>::kLogTerms + 2, 1>(square.high);
  const Parts cubic = square * s * Parts::Sum(kTwoThirds, MulAdd(square.high, later, V(kRest)));
  const Parts fraction = Parts::Sum(s.high + s.high, cubic.high);
  const Parts whole = Parts::Sum(log.n * Format<T>::kLn2[0], fraction.high);
  return Parts::Sum(whole.high,
                    MulAdd(log.n, V(Format<T>::kLn2[1]), whole.low + (fraction.low + MulAdd(s.low, V(2), cubic.low))));
}

// For an x whose result is normal. Its error before the last rounding is small enough for an exact power to stay exact.
template <class T>
HWY_INLINE Pack<T> PreciseExp(TwoParts<T> x) {
  using V = Pack<T>;
  constexpr double kBiased = kWholeBits<T> + kExponentBias<T>;
  const V field = MulAdd(x.high, V(std::numbers::log2e), V(kBiased));
  const V n = field - kBiased;
  const auto r = TwoParts<T>::Sum(MulAdd(n, V(-Format<T>::kLn2[0]), x.high), MulAdd(n, V(-Format<T>::kLn2[1]), x.low));
  const auto linear = TwoParts<T>::Sum(1, r.high);
  const V series = Series<Format<double>::ExpTerm, Format<T>::kExpTerms + 1>(r.high);
  const V rest = MulAdd(r.high * r.high, series, MulAdd(r.low, linear.high, linear.low));
  return (linear.high + rest) * WithExponentField<T>(hn::BitCast(BitsTag<T>(), field.raw));
}

template <class T>
HWY_INLINE Pack<T> MathPow(Pack<T> base, Pack<T> exponent) {
  using V = Pack<T>;
  if (!HWY_NATIVE_FMA) return LaneByLane<T>(std::pow, base, exponent);
  const V size = MathAbs(base);
  const auto vanishes = (size == 0) & (V(0) < exponent);
  const TwoParts<T> power = PreciseLog(Select(size == 0, V(1), size)) * TwoParts<T>{exponent, 0};
  const auto whole = MathRound(exponent) == exponent;
  const auto odd = whole & !(MathRound(exponent * 0.5) == exponent * 0.5);
  const V magnitude = Select(vanishes, V(0), PreciseExp(power));
  const V result = Select(odd, WithSignOf(magnitude, base), magnitude);
  const auto ordinary = (vanishes | (V(0) < base) | ((base < 0) & whole)) &
                        (size < std::numeric_limits<T>::infinity()) &
                        (MathAbs(power.high) < Format<T>::kExpOverflow - 3);
  return AllOf(ordinary) ? result : Select(ordinary, result, LaneByLane<T>(std::pow, base, exponent));
}

template <class T>
HWY_INLINE Pack<T> MathFmod(Pack<T> a, Pack<T> b) {
  using V = Pack<T>;
  if (!HWY_NATIVE_FMA) return LaneByLane<T>(std::fmod, a, b);
  // Rounding can make the quotient one too large, but no more.
  const V quotient = MathFloor(MathAbs(a) / MathAbs(b));
  const V rest = MulAdd(-quotient, MathAbs(b), MathAbs(a));
  const V result = WithSignOf(Select(rest < 0, rest + MathAbs(b), rest), a);
  const auto ordinary = (quotient < kWholeBits<T>)&(rest == rest);
  return AllOf(ordinary) ? result : Select(ordinary, result, LaneByLane<T>(std::fmod, a, b));
}

}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
