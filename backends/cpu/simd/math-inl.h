// Elementary functions on Packs, with the special values of the C library. Included once for each instruction set.
//
// Each reduces its argument to a short interval and sums a Taylor series there. No lane affects another.
#if defined(SPOOL_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_SIMD_MATH_INL_H_
#undef SPOOL_SIMD_MATH_INL_H_
#else
#define SPOOL_SIMD_MATH_INL_H_
#endif

#include <spool/backends/cpu/simd/pack-inl.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {

template <class T>
struct Format;

// kLn2[0] ends in enough zeros for its multiples to be exact. kHalfPi needs fused multiply-adds for that.
template <>
struct Format<float> {
  static constexpr double kLn2[] = {0x1.63p-1, -0x1.bd0106p-13};
  static constexpr double kHalfPi[] = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  static constexpr double kExpUnderflow = -104, kExpOverflow = 89, kLargestAngle = 1e5;
  static constexpr int kExpTerms = 6, kLogTerms = 4, kSinTerms = 4, kCosTerms = 5;
};

template <>
struct Format<double> {
  static constexpr double kLn2[] = {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
  static constexpr double kHalfPi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
  static constexpr double kExpUnderflow = -746, kExpOverflow = 710, kLargestAngle = 1e9;
  static constexpr int kExpTerms = 12, kLogTerms = 10, kSinTerms = 8, kCosTerms = 8;
};

template <class T>
constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T>
constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
// Adding this to a small whole number leaves that number in the low bits.
template <class T>
constexpr double kWholeBits = static_cast<double>(uint64_t{1} << kFractionBits<T>);
template <class T>
using BitsTag = hn::RebindToUnsigned<typename Pack<T>::Tag>;

constexpr double Factorial(int n) { return n < 2 ? 1 : n * Factorial(n - 1); }
constexpr double ExpTerm(int i) { return 1 / Factorial(i + 2); }                          // (e^x - 1 - x) / x^2
constexpr double SinTerm(int i) { return (i % 2 == 0 ? -1 : 1) / Factorial(2 * i + 3); }  // (sin x - x) / x^3
constexpr double CosTerm(int i) { return (i % 2 == 0 ? -1 : 1) / Factorial(2 * i + 2); }  // (cos x - 1) / x^2
constexpr double AtanhTerm(int i) { return 2.0 / (2 * i + 3); }                           // 2 (atanh x - x) / x^3

template <double (*kTerm)(int), int kCount, int kFirst = 0, class T>
HWY_INLINE Pack<T> Series(Pack<T> x) {
  constexpr double kCoefficient = kTerm(kFirst);
  if constexpr (kFirst == kCount - 1) {
    return kCoefficient;
  } else {
    return MulAdd(Series<kTerm, kCount, kFirst + 1>(x), x, Pack<T>(kCoefficient));
  }
}

template <class T>
HWY_INLINE Pack<T> MathAbs(Pack<T> x) {
  return hn::Abs(x.raw);
}

template <class T>
HWY_INLINE Pack<T> MathSqrt(Pack<T> x) {
  return hn::Sqrt(x.raw);
}

template <class T>
HWY_INLINE Pack<T> Nearest(Pack<T> x) {
  return hn::Round(x.raw);
}

// Keeps NaN. On x86 one instruction does, since it gives its second operand when they are unordered.
template <class T>
HWY_INLINE Pack<T> AtMost(Pack<T> x, double limit) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  return hn::Min(Pack<T>(limit).raw, x.raw);
#else
  return Select(Pack<T>(limit) < x, Pack<T>(limit), x);
#endif
}

// For a whole n within the range of normal exponents.
template <class T>
HWY_INLINE Pack<T> TwoToThe(Pack<T> n) {
  const auto bits = hn::BitCast(BitsTag<T>(), (n + (kWholeBits<T> + kExponentBias<T>)).raw);
  return hn::BitCast(typename Pack<T>::Tag(), hn::ShiftLeft<kFractionBits<T>>(bits));
}

// x 2^n for a whole n, where 2^n itself may be out of range. Zero in the lanes that are not `wanted`.
template <class T>
HWY_INLINE Pack<T> TimesTwoToThe(PackMask<T> wanted, Pack<T> x, Pack<T> n) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (std::is_same_v<T, float>) {
    return typename Pack<T>::Vector{_mm512_maskz_scalef_ps(wanted.bits.raw, x.raw.raw, n.raw.raw)};
  } else {
    return typename Pack<T>::Vector{_mm512_maskz_scalef_pd(wanted.bits.raw, x.raw.raw, n.raw.raw)};
  }
#else
  n = hn::IfThenElseZero(wanted.bits, n.raw);
  const Pack<T> half = Nearest(n * 0.5);
  return Pack<T>(hn::IfThenElseZero(wanted.bits, x.raw)) * TwoToThe(half) * TwoToThe(n - half);
#endif
}

// e^x as 2^n (1 + fraction). The lanes where it is 0 are masked out: masked entries are common, and really
// underflowing is slow on some processors.
template <class T>
struct Exponential {
  using V = Pack<T>;

  explicit HWY_INLINE Exponential(V x) : nonzero(!(x < Format<T>::kExpUnderflow)), n(Nearest(x * std::numbers::log2e)) {
    const V r = MulAdd(n, V(-Format<T>::kLn2[1]), MulAdd(n, V(-Format<T>::kLn2[0]), x));
    fraction = MulAdd(r * r, Series<ExpTerm, Format<T>::kExpTerms>(r), r);
  }

  HWY_INLINE V Value() const { return TimesTwoToThe(nonzero, fraction + 1, n); }

  // (e^x - 1) / 2^shift. A shift of 1 keeps the scale in range when e^x is near the largest float.
  template <int kShift>
  HWY_INLINE V LessOne() const {
    constexpr double kOne = 1.0 / (1 << kShift);
    const V scale = TimesTwoToThe(nonzero, V(kOne), n);
    return MulAdd(scale, V(hn::IfThenElseZero(nonzero.bits, fraction.raw)), scale - kOne);
  }

  PackMask<T> nonzero;
  V n;
  V fraction;
};

template <class T>
HWY_INLINE Pack<T> MathExp(Pack<T> x) {
  return Exponential<T>(AtMost(x, Format<T>::kExpOverflow)).Value();
}

// e^-|x|.
template <class T>
HWY_INLINE Pack<T> MathDecay(Pack<T> x) {
  return Exponential<T>(hn::Or(x.raw, Pack<T>(-0.0).raw)).Value();
}

template <class T>
HWY_INLINE Pack<T> MathExpm1(Pack<T> x) {
  const Pack<T> half = Exponential<T>(AtMost(x, Format<T>::kExpOverflow)).template LessOne<1>();
  return Select(MathAbs(x) < std::numeric_limits<T>::epsilon() / 4, x, half + half);
}

// It starts as MathDecay(x + x) does, so that a loop for the function and its slope does that work once.
template <class T>
HWY_INLINE Pack<T> MathTanh(Pack<T> x) {
  const Pack<T> fall = Exponential<T>(hn::Or((x + x).raw, Pack<T>(-0.0).raw)).template LessOne<0>();
  return hn::CopySign((fall / (fall + 2)).raw, x.raw);
}

template <class T>
HWY_INLINE Pack<T> MathLog(Pack<T> x) {
  using V = Pack<T>;
  using Limits = std::numeric_limits<T>;
  using Bits = hwy::MakeUnsigned<T>;
  const BitsTag<T> bits_tag;
  const typename V::Tag tag;
  constexpr auto kLeast = std::bit_cast<Bits>(static_cast<T>(std::numbers::sqrt2 / 2));

  // x = 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
  const auto subnormal = x < Limits::min();
  const V normal = x * Select(subnormal, V(kWholeBits<T>), V(1));
  const auto bits = hn::Add(hn::BitCast(bits_tag, normal.raw), hn::Set(bits_tag, std::bit_cast<Bits>(T{1}) - kLeast));
  const auto fraction = hn::And(bits, hn::Set(bits_tag, (Bits{1} << kFractionBits<T>)-1));
  const V f = V(hn::BitCast(tag, hn::Add(fraction, hn::Set(bits_tag, kLeast)))) - 1;
  const V exponent = hn::Or(hn::BitCast(tag, hn::ShiftRight<kFractionBits<T>>(bits)), V(kWholeBits<T>).raw);
  const V n = exponent - (kWholeBits<T> + kExponentBias<T>)-Select(subnormal, V(kFractionBits<T>), V(0));

  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const V s = f / (f + 2);
  const V square = s * s;
  const V correction = s * MulAdd(square, Series<AtanhTerm, Format<T>::kLogTerms>(square), -f);
  const V result = MulAdd(n, V(Format<T>::kLn2[0]), f + MulAdd(n, V(Format<T>::kLn2[1]), correction));

  const V special = Select(x == 0, V(-Limits::infinity()), Select(x < 0, V(Limits::quiet_NaN()), x));
  return Select((V(0) < x) & (x < Limits::infinity()), result, special);
}

template <class T>
HWY_INLINE Pack<T> MathLog1p(Pack<T> x) {
  using V = Pack<T>;
  const V sum = x + 1;
  // Puts back, to first order, what rounding took from the sum.
  const V lost = (x - (sum - 1)) / sum;
  return Select(sum == 1, x, MathLog(sum) + Select(lost == lost, lost, V(0)));
}

// Calls a function of the C library for each lane.
template <class T>
HWY_NOINLINE void ForEachLane(T (*function)(T), T* lanes) {
  for (int64_t i = 0; i < Pack<T>::kLanes; ++i) lanes[i] = function(lanes[i]);
}

template <class T>
HWY_INLINE Pack<T> LaneByLane(T (*function)(T), Pack<T> x) {
  T lanes[Pack<T>::kLanes];
  x.Store(lanes);
  ForEachLane(function, lanes);
  return Pack<T>::Load(lanes);
}

// sin(x + kQuarterTurns * pi / 2). `exact` is the C library's function for that.
template <int kQuarterTurns, class T>
HWY_INLINE Pack<T> ShiftedSine(Pack<T> x, T (*exact)(T)) {
  using V = Pack<T>;
  if (!HWY_NATIVE_FMA) return LaneByLane(exact, x);
  const V n = Nearest(x * (2 * std::numbers::inv_pi));
  V r = x;
  for (const double part : Format<T>::kHalfPi) r = MulAdd(n, V(-part), r);
  const V square = r * r;
  const V sine = MulAdd(r * square, Series<SinTerm, Format<T>::kSinTerms>(square), r);
  const V cosine = MulAdd(square, Series<CosTerm, Format<T>::kCosTerms>(square), V(1));

  const V turns = n + kQuarterTurns;
  const V quadrant = turns - V(hn::Floor((turns * 0.25).raw)) * 4;
  const V magnitude = Select((quadrant == 1) | (quadrant == 3), cosine, sine);
  const V result = Select(quadrant < 2, magnitude, -magnitude);

  const auto huge = V(Format<T>::kLargestAngle) < MathAbs(x);
  return AllOf(!huge) ? result : Select(huge, LaneByLane(exact, x), result);
}

template <class T>
HWY_INLINE Pack<T> MathSin(Pack<T> x) {
  return Select(x == 0, x, ShiftedSine<0, T>(x, std::sin));
}

template <class T>
HWY_INLINE Pack<T> MathCos(Pack<T> x) {
  return ShiftedSine<1, T>(x, std::cos);
}

template <class T>
HWY_INLINE Pack<T> MathErfc(Pack<T> x) {
  return LaneByLane<T>(std::erfc, x);
}

template <class T>
HWY_INLINE Pack<T> MathPow(Pack<T> base, Pack<T> exponent) {
  T bases[Pack<T>::kLanes];
  T exponents[Pack<T>::kLanes];
  base.Store(bases);
  exponent.Store(exponents);
  for (int64_t i = 0; i < Pack<T>::kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return Pack<T>::Load(bases);
}

}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
