// Elementwise arithmetic.
//
// Operands broadcast against each other and are promoted to one dtype. A C++ scalar takes the dtype of the tensor
// beside it, unless it is floating and the tensor is not. Functions with fractional results turn integers into f32.
// Integer overflow wraps.
#pragma once

#include <spool/abstract/operand.h>
#include <spool/abstract/tensor.h>

#include <utility>

namespace spool {

Tensor Neg(Operand x);
// The gradient at 0 is 0.
Tensor Abs(Operand x);
// -1, 0 or 1. NaN gives 0.
Tensor Sign(Operand x);
Tensor Square(Operand x);
Tensor Reciprocal(Operand x);
Tensor Sqrt(Operand x);
// 1 / Sqrt(x).
Tensor Rsqrt(Operand x);
Tensor Exp(Operand x);
// Exp(x) - 1, accurate near 0.
Tensor Expm1(Operand x);
Tensor Log(Operand x);
// Log(1 + x), accurate near 0.
Tensor Log1p(Operand x);
Tensor Sin(Operand x);
Tensor Cos(Operand x);
Tensor Tanh(Operand x);
Tensor Erfc(Operand x);

Tensor Add(Operand a, Operand b);
Tensor Sub(Operand a, Operand b);
Tensor Mul(Operand a, Operand b);
// True division, also of integers.
Tensor Div(Operand a, Operand b);
Tensor Pow(Operand base, Operand exponent);
// NaN if either is. Equal operands share the gradient evenly.
Tensor Maximum(Operand a, Operand b);
Tensor Minimum(Operand a, Operand b);

// a * b, but 0 where either is 0, even if the other is infinite or NaN: the product in the chain rule.
Tensor ChainProduct(Operand a, Operand b);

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
