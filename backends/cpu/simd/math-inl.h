// Rounding, roots, exponentials and logarithms on Packs, with the special values of the C library. Included once for
// each instruction set.
//
// Each reduces its argument to a short interval and sums a series there. No lane affects another.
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

constexpr double Factorial(int n) { return n < 2 ? 1 : n * Factorial(n - 1); }

template <class T>
struct Format;

// A constant in several parts is their sum. kLn2[0] ends in enough zeros for its multiples to be exact. kHalfPi needs
// fused multiply-adds for that.
template <>
struct Format<float> {
  static constexpr double kLn2[] = {0x1.63p-1, -0x1.bd0106p-13};
  static constexpr double kHalfPi[] = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  static constexpr double kLog2E[] = {0x1.715476p+0, 0x1.4ae0cp-26};
  static constexpr double kLog10E[] = {0x1.bcb7b2p-2, -0x1.5b235ep-27};
  static constexpr double kLog10Two[] = {0x1.344p-2, 0x1.3509f8p-18};
  static constexpr double kExpOverflow = 89, kLargestAngle = 1e5;
  static constexpr int kExpTerms = 5, kLogTerms = 4, kSinTerms = 4, kCosTerms = 5, kAtanTerms = 8;
  // (e^x - 1 - x) / x^2. This is the fit with the least relative error in e^x - 1, which saves a term.
  static constexpr double kExpFit[] = {0x1.fffffep-2, 0x1.5554bp-3, 0x1.555674p-5, 0x1.122776p-7, 0x1.6bec0cp-10};
  static constexpr double ExpTerm(int i) { return kExpFit[i]; }
};

template <>
struct Format<double> {
  static constexpr double kLn2[] = {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
  static constexpr double kHalfPi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
  static constexpr double kLog2E[] = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
  static constexpr double kLog10E[] = {0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};
  static constexpr double kLog10Two[] = {0x1.34413509fp-2, 0x1.e7fbcc47c4acdp-40};
  static constexpr double kExpOverflow = 710, kLargestAngle = 1e9;
  static constexpr int kExpTerms = 12, kLogTerms = 10, kSinTerms = 8, kCosTerms = 8, kAtanTerms = 19;
  static constexpr double ExpTerm(int i) { return 1 / Factorial(i + 2); }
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

constexpr double AtanhTerm(int i) { return 2.0 / (2 * i + 3); }  // 2 (atanh x - x) / x^3

// The later terms of a long series are summed in two chains, which halves the wait for them.
template <double (*kTerm)(int), int kCount, int kFirst = 0, int kStep = 1, class T>
HWY_INLINE Pack<T> Series(Pack<T> x) {
  constexpr double kCoefficient = kTerm(kFirst);
  if constexpr (kFirst + kStep >= kCount) {
    return kCoefficient;
  } else if constexpr (kCount >= 14 && kFirst == 3 && kStep == 1) {
    return MulAdd(Series<kTerm, kCount, kFirst + 1, 2>(x * x), x, Series<kTerm, kCount, kFirst, 2>(x * x));
  } else {
    return MulAdd(Series<kTerm, kCount, kFirst + kStep, kStep>(x), x, Pack<T>(kCoefficient));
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
HWY_INLINE Pack<T> WithSignOf(Pack<T> magnitude, Pack<T> x) {
  return hn::CopySign(magnitude.raw, x.raw);
}

template <class T>
HWY_INLINE Pack<T> MathQuotient(Pack<T> a, Pack<T> b) {
  return a / b;
}

// Highway's portable rounding goes through integers, and is off by one just below a half and in the last binade that
// has fractions.
template <class T>
HWY_INLINE Pack<T> MathRound(Pack<T> x) {
  if (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128) return hn::Round(x.raw);
  return Select(MathAbs(x) < kWholeBits<T>, WithSignOf(MathAbs(x) + kWholeBits<T> - kWholeBits<T>, x), x);
}

template <class T>
HWY_INLINE Pack<T> MathFloor(Pack<T> x) {
  const Pack<T> nearest = MathRound(x);
  return Select(x < nearest, nearest - 1, nearest);
}

template <class T>
HWY_INLINE Pack<T> MathCeil(Pack<T> x) {
  return -MathFloor(-x);
}

template <class T>
HWY_INLINE Pack<T> MathHypot(Pack<T> a, Pack<T> b) {
  using V = Pack<T>;
  constexpr double kInfinity = std::numeric_limits<T>::infinity();
  // Powers of two that keep the squares in range.
  constexpr double kLarge = sizeof(T) == 4 ? 0x1p50 : 0x1p400;
  constexpr double kScale = sizeof(T) == 4 ? 0x1p90 : 0x1p700;
  const V size = MathAbs(a) + MathAbs(b);
  const V scale = Select(V(kLarge) < size, V(1 / kScale), Select(size < 1 / kLarge, V(kScale), V(1)));
  const V length = MathSqrt(MulAdd(a * scale, a * scale, (b * scale) * (b * scale))) / scale;
  return Select((MathAbs(a) == kInfinity) | (MathAbs(b) == kInfinity), V(kInfinity), length);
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

template <class T>
HWY_INLINE Pack<T> AtLeast(Pack<T> x, double limit) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  return hn::Max(Pack<T>(limit).raw, x.raw);
#else
  return Select(x < limit, Pack<T>(limit), x);
#endif
}

// The power of two whose exponent field is the low bits of `field`. If those are all zero, so is it.
template <class T>
HWY_INLINE Pack<T> WithExponentField(hn::Vec<BitsTag<T>> field) {
  return hn::BitCast(typename Pack<T>::Tag(), hn::ShiftLeft<kFractionBits<T>>(field));
}

// e^x as 2^n (1 + fraction), with n + kOffset in the low bits of `field`. An x that would make that negative makes it
// 0, and so a result of 0 without underflowing, which is slow on some processors. Masked entries are common.
template <class T, int kOffset>
struct ReducedExponent {
  using V = Pack<T>;

  explicit HWY_INLINE ReducedExponent(V argument) {
    const V x = AtLeast(argument, -kOffset * std::numbers::ln2);
    const V rounded = MulAdd(x, V(std::numbers::log2e), V(kWholeBits<T> + kOffset));
    const V n = rounded - (kWholeBits<T> + kOffset);
    const V r = MulAdd(n, V(-Format<T>::kLn2[1]), MulAdd(n, V(-Format<T>::kLn2[0]), x));
    field = hn::BitCast(BitsTag<T>(), rounded.raw);
    fraction = MulAdd(r * r, Series<Format<T>::ExpTerm, Format<T>::kExpTerms>(r), r);
  }

  hn::Vec<BitsTag<T>> field;
  V fraction;
};

// e^x, for an x up to a little past kExpOverflow. 2^n may be out of range, and so is kept as two factors.
template <class T>
struct Exponential {
  using V = Pack<T>;

  explicit HWY_INLINE Exponential(V x) {
    const ReducedExponent<T, 2 * kExponentBias<T>> reduced(x);
    const auto half = hn::ShiftRight<1>(reduced.field);
    first = WithExponentField<T>(half);
    second = WithExponentField<T>(hn::Sub(reduced.field, half));
    fraction = reduced.fraction;
  }

  HWY_INLINE V Value() const { return MulAdd(first, fraction, first) * second; }
  // e^x / 2, which is finite a little further.
  HWY_INLINE V Half() const { return MulAdd(first, fraction, first) * (second * 0.5); }
  // (e^x - 1) / 2^shift. A shift of 1 keeps the scale in range when e^x is near the largest float.
  template <int kShift>
  HWY_INLINE V LessOne() const {
    constexpr double kOne = 1.0 / (1 << kShift);
    const V scale = first * kOne * second;
    return MulAdd(scale, fraction, scale - kOne);
  }

  V first;
  V second;
  V fraction;
};

// e^-|x|, which takes less work since it cannot overflow.
template <class T>
struct Decay {
  using V = Pack<T>;

  explicit HWY_INLINE Decay(V x) {
    // 2^n is built this many binades higher, and then brought down, to reach the subnormals.
    constexpr int kLift = kFractionBits<T> + 1;
    const ReducedExponent<T, kExponentBias<T> + kLift> reduced(hn::Or(x.raw, V(-0.0).raw));
    scale = WithExponentField<T>(reduced.field) * (0.5 / kWholeBits<T>);
    fraction = reduced.fraction;
  }

  HWY_INLINE V Value() const { return MulAdd(scale, fraction, scale); }
  HWY_INLINE V LessOne() const { return MulAdd(scale, fraction, scale - 1); }

  V scale;
  V fraction;
};

template <class T>
HWY_INLINE Pack<T> MathExp(Pack<T> x) {
  return Exponential<T>(AtMost(x, Format<T>::kExpOverflow)).Value();
}

template <class T>
HWY_INLINE Pack<T> MathDecay(Pack<T> x) {
  return Decay<T>(x).Value();
}

template <class T>
HWY_INLINE Pack<T> MathExpm1(Pack<T> x) {
  const Pack<T> half = Exponential<T>(AtMost(x, Format<T>::kExpOverflow)).template LessOne<1>();
  return Select(MathAbs(x) < std::numeric_limits<T>::epsilon() / 4, x, half + half);
}

// It starts as MathDecay(x + x) does, so that a loop for the function and its slope does that work once.
template <class T>
HWY_INLINE Pack<T> MathTanh(Pack<T> x) {
  const Pack<T> fall = Decay<T>(x + x).LessOne();
  return WithSignOf(fall / (fall + 2), x);
}

template <class T>
HWY_INLINE Pack<T> HalfGrowth(Pack<T> x) {
  return Exponential<T>(AtMost(MathAbs(x), Format<T>::kExpOverflow + 1)).Half();
}

template <class T>
HWY_INLINE Pack<T> MathCosh(Pack<T> x) {
  const Pack<T> half = HalfGrowth(x);
  return half + Pack<T>(0.25) / half;
}

template <class T>
HWY_INLINE Pack<T> MathSinh(Pack<T> x) {
  const Pack<T> rise = Exponential<T>(AtMost(MathAbs(x), Format<T>::kExpOverflow + 1)).template LessOne<0>();
  return WithSignOf(Select(MathAbs(x) < 20, (rise + rise / (rise + 1)) * 0.5, HalfGrowth(x)), x);
}

// log x as n log 2 + f + correction.
template <class T>
struct Logarithm {
  using V = Pack<T>;
  using Limits = std::numeric_limits<T>;

  explicit HWY_INLINE Logarithm(V argument) : x(argument) {
    using Bits = hwy::MakeUnsigned<T>;
    const BitsTag<T> bits_tag;
    const typename V::Tag tag;
    constexpr auto kLeast = std::bit_cast<Bits>(static_cast<T>(std::numbers::sqrt2 / 2));

    // x = 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
    const auto subnormal = x < Limits::min();
    const V normal = x * Select(subnormal, V(kWholeBits<T>), V(1));
    const auto bits = hn::Add(hn::BitCast(bits_tag, normal.raw), hn::Set(bits_tag, std::bit_cast<Bits>(T{1}) - kLeast));
    const auto fraction = hn::And(bits, hn::Set(bits_tag, (Bits{1} << kFractionBits<T>)-1));
    f = V(hn::BitCast(tag, hn::Add(fraction, hn::Set(bits_tag, kLeast)))) - 1;
    const V exponent = hn::Or(hn::BitCast(tag, hn::ShiftRight<kFractionBits<T>>(bits)), V(kWholeBits<T>).raw);
    n = exponent - (kWholeBits<T> + kExponentBias<T>)-Select(subnormal, V(kFractionBits<T>), V(0));

    // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    const V s = f / (f + 2);
    const V square = s * s;
    correction = s * MulAdd(square, Series<AtanhTerm, Format<T>::kLogTerms>(square), -f);
  }

  // log(1 + f) times a constant in two parts, plus something small.
  HWY_INLINE V Scaled(const double (&factor)[2], V small) const {
    return MulAdd(f, V(factor[0]), MulAdd(correction, V(factor[0]), MulAdd(f, V(factor[1]), small)));
  }

  // `result`, where x is positive and finite.
  HWY_INLINE V OrSpecial(V result) const {
    const V special = Select(x == 0, V(-Limits::infinity()), Select(x < 0, V(Limits::quiet_NaN()), x));
    return Select((V(0) < x) & (x < Limits::infinity()), result, special);
  }

  V x;
  V n;
  V f;
  V correction;
};

template <class T>
HWY_INLINE Pack<T> MathLog(Pack<T> x) {
  using V = Pack<T>;
  const Logarithm<T> log(x);
  return log.OrSpecial(
      MulAdd(log.n, V(Format<T>::kLn2[0]), log.f + MulAdd(log.n, V(Format<T>::kLn2[1]), log.correction)));
}

template <class T>
HWY_INLINE Pack<T> MathLog2(Pack<T> x) {
  const Logarithm<T> log(x);
  return log.OrSpecial(log.n + log.Scaled(Format<T>::kLog2E, 0));
}

template <class T>
HWY_INLINE Pack<T> MathLog10(Pack<T> x) {
  const Logarithm<T> log(x);
  const Pack<T> rest = log.Scaled(Format<T>::kLog10E, log.n * Format<T>::kLog10Two[1]);
  return log.OrSpecial(MulAdd(log.n, Pack<T>(Format<T>::kLog10Two[0]), rest));
}

template <class T>
HWY_INLINE Pack<T> MathLog1p(Pack<T> x) {
  using V = Pack<T>;
  const V sum = x + 1;
  // Puts back, to first order, what rounding took from the sum.
  const V lost = (x - (sum - 1)) / sum;
  return Select(sum == 1, x, MathLog(sum) + Select(lost == lost, lost, V(0)));
}

// log(x + sqrt(x^2 +- 1)), given that sum less 1. For a huge x, whose square may overflow, it is log(2 x).
template <class T>
HWY_INLINE Pack<T> AreaFunction(Pack<T> x, Pack<T> sum_less_one) {
  using V = Pack<T>;
  const auto huge = V(kWholeBits<T>) < x;
  return MathLog1p(Select(huge, x, sum_less_one)) + Select(huge, V(std::numbers::ln2), V(0));
}

template <class T>
HWY_INLINE Pack<T> MathAsinh(Pack<T> x) {
  return WithSignOf(AreaFunction(MathAbs(x), MathAbs(x) + x * x / (MathSqrt(MulAdd(x, x, Pack<T>(1))) + 1)), x);
}

template <class T>
HWY_INLINE Pack<T> MathAcosh(Pack<T> x) {
  const Pack<T> above = Select(x < 1, Pack<T>(std::numeric_limits<T>::quiet_NaN()), x - 1);
  return AreaFunction(x, above + MathSqrt(MulAdd(above, above, above + above)));
}

template <class T>
HWY_INLINE Pack<T> MathAtanh(Pack<T> x) {
  const Pack<T> size = MathAbs(x);
  return WithSignOf(MathLog1p((size + size) / (Pack<T>(1) - size)) * 0.5, x);
}

// Calls a scalar function for each lane.
template <class T, class... Lanes>
HWY_NOINLINE void ForEachLane(T (*function)(Lanes...), T* results, const Lanes*... arguments) {
  for (int64_t i = 0; i < Pack<T>::kLanes; ++i) results[i] = function(arguments[i]...);
}

template <class T>
HWY_INLINE Pack<T> LaneByLane(T (*function)(T), Pack<T> x) {
  T lanes[Pack<T>::kLanes];
  x.Store(lanes);
  ForEachLane<T, T>(function, lanes, lanes);
  return Pack<T>::Load(lanes);
}

template <class T>
HWY_INLINE Pack<T> LaneByLane(T (*function)(T, T), Pack<T> a, Pack<T> b) {
  T lanes[2][Pack<T>::kLanes];
  a.Store(lanes[0]);
  b.Store(lanes[1]);
  ForEachLane<T, T, T>(function, lanes[0], lanes[0], lanes[1]);
  return Pack<T>::Load(lanes[0]);
}

}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
