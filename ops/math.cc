#include <spool/abstract/public_call.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>

namespace spool {
namespace {

using internal::Elementwise;

Tensor& Update(const OpDef& def, Tensor& target, Operand& b) {
  // In `x += x`, the second operand borrows the target, which must then not be given up.
  Operand a = b.tensor().handle() == target.handle() ? Operand(target) : Operand(std::move(target));
  return target = Elementwise(def, a, b);
}

}  // namespace

Tensor Neg(Operand x) { return Elementwise(ops::kNeg, x); }
Tensor Abs(Operand x) { return Elementwise(ops::kAbs, x); }
Tensor Sign(Operand x) { return Elementwise(ops::kSign, x); }
Tensor Square(Operand x) { return Elementwise(ops::kSquare, x); }
Tensor Reciprocal(Operand x) { return Elementwise(ops::kReciprocal, x); }
Tensor Sqrt(Operand x) { return Elementwise(ops::kSqrt, x); }
Tensor Rsqrt(Operand x) { return Elementwise(ops::kRsqrt, x); }
Tensor Exp(Operand x) { return Elementwise(ops::kExp, x); }
Tensor Expm1(Operand x) { return Elementwise(ops::kExpm1, x); }
Tensor Log(Operand x) { return Elementwise(ops::kLog, x); }
Tensor Log1p(Operand x) { return Elementwise(ops::kLog1p, x); }
Tensor Sin(Operand x) { return Elementwise(ops::kSin, x); }
Tensor Cos(Operand x) { return Elementwise(ops::kCos, x); }
Tensor Tanh(Operand x) { return Elementwise(ops::kTanh, x); }
Tensor Erfc(Operand x) { return Elementwise(ops::kErfc, x); }

Tensor Add(Operand a, Operand b) { return Elementwise(ops::kAdd, a, b); }
Tensor Sub(Operand a, Operand b) { return Elementwise(ops::kSub, a, b); }
Tensor Mul(Operand a, Operand b) { return Elementwise(ops::kMul, a, b); }
Tensor Div(Operand a, Operand b) { return Elementwise(ops::kDiv, a, b); }
Tensor Maximum(Operand a, Operand b) { return Elementwise(ops::kMaximum, a, b); }
Tensor Minimum(Operand a, Operand b) { return Elementwise(ops::kMinimum, a, b); }
Tensor ChainProduct(Operand a, Operand b) { return Elementwise(ops::kChainProduct, a, b); }

Tensor Pow(Operand base, Operand exponent) {
  const internal::PublicCall call("Pow");
  const bool squares = exponent.number() && exponent.number()->ToDouble() == 2;
  if (squares && !base.number() && IsFloating(base.tensor().dtype())) return Square(std::move(base));
  return Elementwise(ops::kPow, base, exponent);
}

Tensor operator+(Operand a, Operand b) { return Elementwise(ops::kAdd, a, b); }
Tensor operator-(Operand a, Operand b) { return Elementwise(ops::kSub, a, b); }
Tensor operator*(Operand a, Operand b) { return Elementwise(ops::kMul, a, b); }
Tensor operator/(Operand a, Operand b) { return Elementwise(ops::kDiv, a, b); }

Tensor& operator+=(Tensor& a, Operand b) { return Update(ops::kAdd, a, b); }
Tensor& operator-=(Tensor& a, Operand b) { return Update(ops::kSub, a, b); }
Tensor& operator*=(Tensor& a, Operand b) { return Update(ops::kMul, a, b); }
Tensor& operator/=(Tensor& a, Operand b) { return Update(ops::kDiv, a, b); }

}  // namespace spool
