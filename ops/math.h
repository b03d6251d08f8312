// Elementwise arithmetic.
//
// Operands broadcast against each other and are promoted to one dtype. A C++ scalar takes the dtype of the tensor
// beside it, unless it is floating and the tensor is not. Functions with fractional results turn integers into f32.
// Integer overflow wraps. Outside sums and products, a C++ integer that the tensor's dtype cannot hold makes it i64.
#pragma once

#include <spool/abstract/operand.h>
#include <spool/abstract/tensor.h>

#include <optional>
#include <utility>

namespace spool {

// -x.
Tensor Neg(Operand x);
// The gradient at 0 is 0.
Tensor Abs(Operand x);
// -1, 0 or 1. NaN gives 0.
Tensor Sign(Operand x);
// The nearest whole number below, and above.
Tensor Floor(Operand x);
Tensor Ceil(Operand x);
// Halves go to the even neighbour.
Tensor Round(Operand x);
// x * x, 1 / x, and the square root.
Tensor Square(Operand x);
Tensor Reciprocal(Operand x);
Tensor Sqrt(Operand x);
// 1 / Sqrt(x).
Tensor Rsqrt(Operand x);
// e to the power x.
Tensor Exp(Operand x);
// Exp(x) - 1, accurate near 0.
Tensor Expm1(Operand x);
// The natural logarithm.
Tensor Log(Operand x);
// Log(1 + x), accurate near 0.
Tensor Log1p(Operand x);
// The logarithms to the bases 2 and 10.
Tensor Log2(Operand x);
Tensor Log10(Operand x);

// The circular and hyperbolic functions, and their inverses. Angles are in radians.
Tensor Sin(Operand x);
Tensor Cos(Operand x);
Tensor Tan(Operand x);
Tensor Asin(Operand x);
Tensor Acos(Operand x);
Tensor Atan(Operand x);
Tensor Sinh(Operand x);
Tensor Cosh(Operand x);
Tensor Tanh(Operand x);
Tensor Asinh(Operand x);
Tensor Acosh(Operand x);
Tensor Atanh(Operand x);

// The error function.
Tensor Erf(Operand x);
// 1 - Erf(x), accurate in the upper tail.
Tensor Erfc(Operand x);
// The logarithm of the absolute value of the gamma function.
Tensor Lgamma(Operand x);
// The derivative of Lgamma.
Tensor Digamma(Operand x);
// The `order`th derivative of Digamma, for an order from 0 to 100.
Tensor Polygamma(int order, Operand x);

// a + b, a - b and a * b.
Tensor Add(Operand a, Operand b);
Tensor Sub(Operand a, Operand b);
Tensor Mul(Operand a, Operand b);
// True division, also of integers.
Tensor Div(Operand a, Operand b);
// a / b, but 0 where b is 0.
Tensor DivNoNan(Operand a, Operand b);
// a / b rounded down, and what that leaves, which has the sign of b. An integer divisor of 0 is an error.
Tensor FloorDiv(Operand a, Operand b);
Tensor Remainder(Operand a, Operand b);
// `base` to the power `exponent`.
Tensor Pow(Operand base, Operand exponent);
// NaN if either is. Equal operands share the gradient evenly.
Tensor Maximum(Operand a, Operand b);
Tensor Minimum(Operand a, Operand b);
// `x` held between two bounds, of which one may be {}. `max` wins if they cross. On a bound, `x` gets the gradient.
Tensor Clip(Operand x, std::optional<Operand> min, std::optional<Operand> max);
// The angle of the point (x, y), from -pi to pi, and its distance from the origin. The gradients there are 0.
Tensor Atan2(Operand y, Operand x);
Tensor Hypot(Operand a, Operand b);
// Log(Exp(a) + Exp(b)), without its overflow.
Tensor LogAddExp(Operand a, Operand b);
// x * Log(y), but 0 where x is 0, unless y is NaN.
Tensor Xlogy(Operand x, Operand y);

// a * b, but 0 where either is 0, even if the other is infinite or NaN: the product in the chain rule.
Tensor ChainProduct(Operand a, Operand b);

// These operators call Neg, Add, Sub, Mul and Div.
inline Tensor operator-(Operand x) { return Neg(std::move(x)); }
Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);

// These make `a` refer to a new value. Other copies of `a` keep the old one.
Tensor& operator+=(Tensor& a, Operand b);
Tensor& operator-=(Tensor& a, Operand b);
Tensor& operator*=(Tensor& a, Operand b);
Tensor& operator/=(Tensor& a, Operand b);

}  // namespace spool
