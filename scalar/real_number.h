// Real: a double whose arithmetic is recorded while a lifted function runs.
#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <type_traits>

namespace spool {
namespace internal {
class ScalarTape;
}  // namespace internal

// It has a namespace of its own so that its sin and its abs do not hide those of the C library.
namespace scalar {

// A Real is a constant, or else follows from the arguments of one call of a lifted function. It is an error to use the
// second kind after that call, or on another thread. The call fails if it is still running. Otherwise the error goes to
// the error handler and stderr, and the result is NaN.
//
// A constant 0 or 1 vanishes from sums and products, so 0 * x is 0 even where x is infinite.
class Real {
 public:
  constexpr Real() = default;
  // A constant, which needs no recording.
  template <class T>
  requires std::is_arithmetic_v<T>
  constexpr Real(T constant) : value_(static_cast<double>(constant)) {}

  // Whether it depends on no argument.
  constexpr bool is_constant() const { return serial_ == 0; }

  friend Real operator+(Real a, Real b);
  friend Real operator-(Real a, Real b);
  friend Real operator*(Real a, Real b);
  friend Real operator/(Real a, Real b);
  friend Real operator-(Real x);
  friend Real operator+(Real x) { return x; }
  // The compound assignments of a double.
  Real& operator+=(Real other) { return *this = *this + other; }
  Real& operator-=(Real other) { return *this = *this - other; }
  Real& operator*=(Real other) { return *this = *this * other; }
  Real& operator/=(Real other) { return *this = *this / other; }

  // Each of these is a branch: the recording holds only for arguments that give the same answer.
  friend bool operator<(Real a, Real b);
  friend bool operator<=(Real a, Real b);
  friend bool operator==(Real a, Real b);
  friend bool operator>(Real a, Real b) { return b < a; }
  friend bool operator>=(Real a, Real b) { return b <= a; }
  explicit operator bool() const;
  // Truncates, and branches on the result.
  template <std::integral T>
  explicit operator T() const {
    return static_cast<T>(Truncated());
  }
  // Only for a constant. Any other would lose its derivative, which is an error.
  template <std::floating_point T>
  explicit operator T() const {
    return static_cast<T>(ValueOfConstant());
  }

  // Writes its value in the call that is being recorded.
  friend std::ostream& operator<<(std::ostream& out, Real x);

 private:
  friend class internal::ScalarTape;

  int64_t Truncated() const;
  double ValueOfConstant() const;

  double value_ = 0;
  // Its node on the tape that has this serial.
  int32_t id_ = 0;
  uint32_t serial_ = 0;
};

}  // namespace scalar

using scalar::Real;

namespace internal {
// The elementwise op that has this id.
Real ApplyToReals(int op, Real a, Real b = {}, Real c = {});
}  // namespace internal

}  // namespace spool

// The limits are those of double.
template <>
struct std::numeric_limits<spool::Real> : std::numeric_limits<double> {
  static constexpr spool::Real min() { return numeric_limits<double>::min(); }
  static constexpr spool::Real max() { return numeric_limits<double>::max(); }
  static constexpr spool::Real lowest() { return numeric_limits<double>::lowest(); }
  static constexpr spool::Real epsilon() { return numeric_limits<double>::epsilon(); }
  static constexpr spool::Real round_error() { return numeric_limits<double>::round_error(); }
  static constexpr spool::Real infinity() { return numeric_limits<double>::infinity(); }
  static constexpr spool::Real quiet_NaN() { return numeric_limits<double>::quiet_NaN(); }
  static constexpr spool::Real signaling_NaN() { return numeric_limits<double>::signaling_NaN(); }
  static constexpr spool::Real denorm_min() { return numeric_limits<double>::denorm_min(); }
};
