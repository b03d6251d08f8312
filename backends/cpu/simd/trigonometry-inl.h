// The trigonometric functions and their inverses, on Packs. Included once for each instruction set.
#if defined(SPOOL_SIMD_TRIGONOMETRY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SPOOL_SIMD_TRIGONOMETRY_INL_H_
#undef SPOOL_SIMD_TRIGONOMETRY_INL_H_
#else
#define SPOOL_SIMD_TRIGONOMETRY_INL_H_
#endif

#include <spool/backends/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {

constexpr double SinTerm(int i) { return (i % 2 == 0 ? -1 : 1) / Factorial(2 * i + 3); }  // (sin x - x) / x^3
constexpr double CosTerm(int i) { return (i % 2 == 0 ? -1 : 1) / Factorial(2 * i + 2); }  // (cos x - 1) / x^2
constexpr double AtanTerm(int i) { return (i % 2 == 0 ? -1.0 : 1.0) / (2 * i + 3); }      // (atan x - x) / x^3

// An angle as whole quarter turns, and the sine and cosine of the rest.
template <class T>
struct Angle {
  using V = Pack<T>;

  explicit HWY_INLINE Angle(V angle) : x(angle), turns(MathRound(x * (2 * std::numbers::inv_pi))) {
    V r = x;
    for (const double part : Format<T>::kHalfPi) r = MulAdd(turns, V(-part), r);
    const V square = r * r;
    sine = MulAdd(r * square, Series<SinTerm, Format<T>::kSinTerms>(square), r);
    cosine = MulAdd(square, Series<CosTerm, Format<T>::kCosTerms>(square), V(1));
  }

  // sin(x + more_turns * pi / 2).
  HWY_INLINE V Sine(double more_turns) const {
    const V quadrant = turns + more_turns - V(hn::Floor(((turns + more_turns) * 0.25).raw)) * 4;
    const V magnitude = Select((quadrant == 1) | (quadrant == 3), cosine, sine);
    return Select(quadrant < 2, magnitude, -magnitude);
  }

  // `result`, or what the C library's function gives where the quarter turns cannot be taken off exactly.
  HWY_INLINE V Or(V result, T (*exact)(T)) const {
    if (!HWY_NATIVE_FMA) return LaneByLane(exact, x);
    const auto huge = V(Format<T>::kLargestAngle) < MathAbs(x);
    return AllOf(!huge) ? result : Select(huge, LaneByLane(exact, x), result);
  }

  V x;
  V turns;
  V sine;
  V cosine;
};

template <class T>
HWY_INLINE Pack<T> MathSin(Pack<T> x) {
  const Angle<T> angle(x);
  return Select(x == 0, x, angle.Or(angle.Sine(0), std::sin));
}

template <class T>
HWY_INLINE Pack<T> MathCos(Pack<T> x) {
  const Angle<T> angle(x);
  return angle.Or(angle.Sine(1), std::cos);
}

template <class T>
HWY_INLINE Pack<T> MathTan(Pack<T> x) {
  const Angle<T> angle(x);
  return Select(x == 0, x, angle.Or(angle.Sine(0) / angle.Sine(1), std::tan));
}

// Turns the point by whole eighths of a turn, to within a sixteenth of the axis.
template <class T>
HWY_INLINE Pack<T> MathAtan2(Pack<T> y, Pack<T> x) {
  using V = Pack<T>;
  const auto steep = MathAbs(x) < MathAbs(y);
  const V low = Select(steep, MathAbs(x), MathAbs(y));
  const V high = Select(steep, MathAbs(y), MathAbs(x));
  // Halving keeps the sum finite, and scaling up keeps the comparison exact for subnormals.
  const V scale = Select(high < 1, V(kWholeBits<T>), V(0.5));
  const V a = low * scale;
  const V b = high * scale;
  const auto diagonal = (b * (std::numbers::sqrt2 - 1) <= a) & (V(0) < b);
  const V t = Select(a == b, V(0), Select(diagonal, a - b, low) / Select(diagonal, a + b, high));
  V rest = MulAdd(t * (t * t), Series<AtanTerm, Format<T>::kAtanTerms>(t * t), t);
  V quarters = Select(diagonal, V(0.5), V(0));

  const auto behind = WithSignOf(V(1), x) < 0;
  quarters = Select(steep, V(1) - quarters, quarters);
  quarters = Select(behind, V(2) - quarters, quarters);
  rest = Select(steep, -rest, rest);
  rest = Select(behind, -rest, rest);
  return WithSignOf(MulAdd(quarters, V(Format<T>::kHalfPi[0]), MulAdd(quarters, V(Format<T>::kHalfPi[1]), rest)), y);
}

template <class T>
HWY_INLINE Pack<T> MathAtan(Pack<T> x) {
  return MathAtan2(x, Pack<T>(1));
}

// sqrt(1 - x^2).
template <class T>
HWY_INLINE Pack<T> OtherLeg(Pack<T> x) {
  using V = Pack<T>;
  const V fused = MulAdd(-x, x, V(1));
  return MathSqrt(HWY_NATIVE_FMA ? fused : Select(MathAbs(x) < 0.7, fused, (V(1) - x) * (x + 1)));
}

template <class T>
HWY_INLINE Pack<T> MathAsin(Pack<T> x) {
  return MathAtan2(x, OtherLeg(x));
}

template <class T>
HWY_INLINE Pack<T> MathAcos(Pack<T> x) {
  return MathAtan2(OtherLeg(x), x);
}

}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
