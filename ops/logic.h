// Elementwise comparisons, logic and selection. Operands broadcast and are promoted as in math.h.
#pragma once

#include <spool/abstract/operand.h>
#include <spool/abstract/tensor.h>

#include <utility>

namespace spool {

// These give bool tensors. NaN is unequal to everything, and neither less nor greater.
Tensor Equal(Operand a, Operand b);
Tensor NotEqual(Operand a, Operand b);
Tensor Less(Operand a, Operand b);
Tensor LessEqual(Operand a, Operand b);
Tensor Greater(Operand a, Operand b);
Tensor GreaterEqual(Operand a, Operand b);
// These test each element, and give bool tensors.
Tensor IsNan(Operand x);
Tensor IsInf(Operand x);
Tensor IsFinite(Operand x);

// Anything but zero counts as true.
Tensor LogicalNot(Operand x);
Tensor LogicalAnd(Operand a, Operand b);
Tensor LogicalOr(Operand a, Operand b);

// `a` where the bool `condition` holds, and `b` elsewhere. Elementwise work in the branch that is not taken cannot
// spoil a gradient, even where it gives NaN.
Tensor Where(Operand condition, Operand a, Operand b);

struct AllCloseOptions {
  // The relative tolerance, and the absolute one.
  double rtol = 1e-5;
  double atol = 1e-8;
  // Count two NaNs as close.
  bool equal_nan = false;
};

// A bool of rank 0: whether |a - b| <= atol + rtol * |b| everywhere. An infinity is close only to itself.
Tensor AllClose(const Tensor& a, const Tensor& b, const AllCloseOptions& options = {});

// These operators call Equal, NotEqual, Less, LessEqual, Greater and GreaterEqual.
inline Tensor operator==(Operand a, Operand b) { return Equal(std::move(a), std::move(b)); }
inline Tensor operator!=(Operand a, Operand b) { return NotEqual(std::move(a), std::move(b)); }
inline Tensor operator<(Operand a, Operand b) { return Less(std::move(a), std::move(b)); }
inline Tensor operator<=(Operand a, Operand b) { return LessEqual(std::move(a), std::move(b)); }
inline Tensor operator>(Operand a, Operand b) { return Greater(std::move(a), std::move(b)); }
inline Tensor operator>=(Operand a, Operand b) { return GreaterEqual(std::move(a), std::move(b)); }
// These operators call LogicalNot, LogicalAnd and LogicalOr. Both sides are always evaluated.
inline Tensor operator!(Operand x) { return LogicalNot(std::move(x)); }
inline Tensor operator&&(Operand a, Operand b) { return LogicalAnd(std::move(a), std::move(b)); }
inline Tensor operator||(Operand a, Operand b) { return LogicalOr(std::move(a), std::move(b)); }

}  // namespace spool
