#include <spool/abstract/tensors/convert.h>
#include <spool/ops/elementwise/scalars.h>

#include <cmath>

namespace spool::internal {
namespace {

// The bits of a float are its sign, its exponent, and its significand without the leading one.
int MaxExponent(DType dtype) { return (1 << (8 * SizeOf(dtype) - SignificantBits(dtype) - 1)) - 1; }

}  // namespace

double MaxFloat(DType dtype) { return std::ldexp(2 - std::ldexp(2.0, -SignificantBits(dtype)), MaxExponent(dtype)); }

double LeastFloat(DType dtype) { return std::ldexp(1.0, 2 - MaxExponent(dtype) - SignificantBits(dtype)); }

double RoundedTo(DType dtype, double value) {
  alignas(double) char element[sizeof(double)];
  ConvertElements(DType::kF64, &value, dtype, element, 1);
  ConvertElements(dtype, element, DType::kF64, &value, 1);
  return value;
}

bool InRangeOf(DType dtype, double value) {
  if (!IsFloating(dtype)) {
    return value > static_cast<double>(MinInteger(dtype)) - 1 && value < static_cast<double>(MaxInteger(dtype)) + 1;
  }
  if (value == 0 || !std::isfinite(value)) return true;
  const double rounded = RoundedTo(dtype, value);
  return rounded != 0 && std::isfinite(rounded);
}

Number FittedBound(Number bound, Bound side, DType dtype) {
  const double value = bound.ToDouble();
  const double inward = side == Bound::kLower ? 1 : -1;
  if (!IsFloating(dtype)) {
    if (!IsInteger(dtype) || !IsInteger(bound.dtype()) || InRangeOf(dtype, value) || value * inward > 0) return bound;
    return side == Bound::kLower ? MinInteger(dtype) : MaxInteger(dtype);
  }
  if (InRangeOf(dtype, value)) return RoundedTo(dtype, value);
  if (std::abs(value) < 1) return value * inward > 0 ? inward * LeastFloat(dtype) : 0.0;
  return value * inward > 0 ? value : -inward * MaxFloat(dtype);
}

}  // namespace spool::internal
