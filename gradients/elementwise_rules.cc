// The slopes of the elementwise ops.
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule_tables.h>
#include <spool/ops/activation.h>
#include <spool/ops/cast.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>

#include <numbers>

namespace spool::internal {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace): the table is easier to read without the prefix.

// How much of a Maximum's gradient goes to `a`. With the operands swapped, the same for a Minimum.
Tensor Share(const Tensor& a, const Tensor& b) { return Where(a == b, 0.5, Cast(!(a < b), a.dtype())); }

// 0 to a power that is not negative stays the same as the power changes, although Log(0) is -inf.
Tensor PowByExponent(const Step& s) { return ChainProduct(s.y(), Log(Where(s.a() == 0 && s.b() >= 0, 1, s.a()))); }

Tensor Run(const OpDef& op, const Tensor& x) { return OpCall(op, x).Run(); }

// The first form cancels near 1, and the derivative of the second cancels near 0.
Tensor OneLessSquare(const Tensor& x) { return Where(Abs(x) < 0.5, 1 - Square(x), (1 - x) * (1 + x)); }

// a / Hypot(a, b). Where `a` is the larger, that quotient's derivative would cancel.
Tensor Cosine(const Tensor& a, const Tensor& b) {
  return Where(Abs(a) > Abs(b), Sign(a) / Hypot(1, b / a), DivNoNan(a, Hypot(a, b)));
}

// At x = 0 the value is 0 whatever y is, and there is no slope in x to match unless y is positive.
Tensor XlogyByX(const Tensor& x, const Tensor& y) { return Where(x == 0 && y <= 0, 0, Log(y)); }

// Whether a Clip's upper bound gives its result.
Tensor IsAboveMax(const Step& s) {
  const Tensor raised = Maximum(s.a(), s.b());
  return !(raised <= s.input(2) || IsNan(raised));
}

Tensor ErfSlope(const Tensor& x) { return 2 * std::numbers::inv_sqrtpi * Exp(-Square(x)); }

Tensor TanhThirdDerivative(const Tensor& x) {
  const Tensor slope = Run(kTanhSlope, x);
  return (4 - 6 * slope) * slope;
}

Tensor GeluCurvature(const Tensor& x) {
  return ChainProduct(2 - Square(x), Exp(-0.5 * Square(x))) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

// The second derivative of x Sigmoid(z), where z is a cubic in x.
Tensor GeluTanhCurvature(const Tensor& x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kLinear;
  const Tensor square = Square(x);
  const Tensor z = x * (kLinear + kCubic * square);
  const Tensor bend = 2 * kLinear + 12 * kCubic * square - x * Square(kLinear + 3 * kCubic * square) * Tanh(0.5 * z);
  return ChainProduct(Run(kSigmoidSlope, z), bend);
}

// clang-format off
constexpr RuleEntry kElementwiseRules[] = {
    {kNeg,          Reads::kNothing, [](const Step&) { return -1; }},
    {kAbs,          Reads::kInput,   [](const Step& s) { return Sign(s.x()); }},
    {kSign,         Reads::kNothing, [](const Step&) { return 0; }},
    {kFloor,        Reads::kNothing, [](const Step&) { return 0; }},
    {kCeil,         Reads::kNothing, [](const Step&) { return 0; }},
    {kRound,        Reads::kNothing, [](const Step&) { return 0; }},
    {kSquare,       Reads::kInput,   [](const Step& s) { return s.x() + s.x(); }},
    {kReciprocal,   Reads::kOutput,  [](const Step& s) { return -Square(s.y()); }},
    {kSqrt,         Reads::kOutput,  [](const Step& s) { return 0.5 / s.y(); }},
    {kRsqrt,        Reads::kOutput,  [](const Step& s) { return -0.5 * s.y() * Square(s.y()); }},
    {kExp,          Reads::kOutput,  [](const Step& s) { return s.y(); }},
    {kExpm1,        Reads::kInput,   [](const Step& s) { return Exp(s.x()); }},
    {kLog,          Reads::kInput,   [](const Step& s) { return Reciprocal(s.x()); }},
    {kLog1p,        Reads::kInput,   [](const Step& s) { return Reciprocal(1 + s.x()); }},
    {kLog2,         Reads::kInput,   [](const Step& s) { return std::numbers::log2e / s.x(); }},
    {kLog10,        Reads::kInput,   [](const Step& s) { return std::numbers::log10e / s.x(); }},
    {kSin,          Reads::kInput,   [](const Step& s) { return Cos(s.x()); }},
    {kCos,          Reads::kInput,   [](const Step& s) { return -Sin(s.x()); }},
    {kTan,          Reads::kOutput,  [](const Step& s) { return 1 + Square(s.y()); }},
    {kAsin,         Reads::kInput,   [](const Step& s) { return Rsqrt(OneLessSquare(s.x())); }},
    {kAcos,         Reads::kInput,   [](const Step& s) { return -Rsqrt(OneLessSquare(s.x())); }},
    {kAtan,         Reads::kInput,   [](const Step& s) { return Square(Reciprocal(Hypot(1, s.x()))); }},
    {kSinh,         Reads::kInput,   [](const Step& s) { return Cosh(s.x()); }},
    {kCosh,         Reads::kInput,   [](const Step& s) { return Sinh(s.x()); }},
    {kAsinh,        Reads::kInput,   [](const Step& s) { return Reciprocal(Hypot(1, s.x())); }},
    {kAcosh,        Reads::kInput,   [](const Step& s) { return Rsqrt(s.x() - 1) * Rsqrt(s.x() + 1); }},
    {kAtanh,        Reads::kInput,   [](const Step& s) { return Reciprocal(OneLessSquare(s.x())); }},
    {kLgamma,       Reads::kInput,   [](const Step& s) { return Digamma(s.x()); }},
    {kErf,          Reads::kInput,   [](const Step& s) { return ErfSlope(s.x()); }},
    {kErfc,         Reads::kInput,   [](const Step& s) { return -ErfSlope(s.x()); }},
    {kInverseErfc,  Reads::kOutput,  [](const Step& s) { return -Reciprocal(ErfSlope(s.y())); }},
    {kTanh,         Reads::kInput,   [](const Step& s) { return Run(kTanhSlope, s.x()); }},
    {kSigmoid,      Reads::kInput,   [](const Step& s) { return Run(kSigmoidSlope, s.x()); }},
    {kSoftplus,     Reads::kInput,   [](const Step& s) { return Sigmoid(s.x()); }},
    {kGelu,         Reads::kInput,   [](const Step& s) { return Run(kGeluSlope, s.x()); }},
    {kGeluTanh,     Reads::kInput,   [](const Step& s) { return Run(kGeluTanhSlope, s.x()); }},
    {kGeluSlope,    Reads::kInput,   [](const Step& s) { return GeluCurvature(s.x()); }},
    {kGeluTanhSlope, Reads::kInput,   [](const Step& s) { return GeluTanhCurvature(s.x()); }},
    {kRelu,         Reads::kOutput,  [](const Step& s) { return s.y() != 0; }},
    {kTanhSlope,    Reads::kInput,   [](const Step& s) { return Run(kTanhCurvature, s.x()); }},
    {kTanhCurvature, Reads::kInput,  [](const Step& s) { return TanhThirdDerivative(s.x()); }},
    {kSigmoidSlope, Reads::kInput | Reads::kOutput, [](const Step& s) { return Tanh(-0.5 * s.x()) * s.y(); }},

    {kAdd,          {Reads::kNothing, [](const Step&) { return 1; }},
                    {Reads::kNothing, [](const Step&) { return 1; }}},
    {kSub,          {Reads::kNothing, [](const Step&) { return 1; }},
                    {Reads::kNothing, [](const Step&) { return -1; }}},
    {kMul,          {Reads::kB, [](const Step& s) { return s.b(); }},
                    {Reads::kA, [](const Step& s) { return s.a(); }}},
    {kChainProduct, {Reads::kB, [](const Step& s) { return s.b(); }},
                    {Reads::kA, [](const Step& s) { return s.a(); }}},
    // Dividing twice keeps b * b from leaving the float range.
    {kDiv,          {Reads::kB, [](const Step& s) { return Reciprocal(s.b()); }},
                    {Reads::kB | Reads::kOutput, [](const Step& s) { return -s.y() / s.b(); }}},
    {kPow,          {Reads::kInputs, [](const Step& s) { return ChainProduct(s.b(), Pow(s.a(), s.b() - 1)); }},
                    {Reads::kInputs | Reads::kOutput, [](const Step& s) { return PowByExponent(s); }}},
    {kFloorDiv,     {Reads::kNothing, [](const Step&) { return 0; }},
                    {Reads::kNothing, [](const Step&) { return 0; }}},
    {kRemainder,    {Reads::kNothing, [](const Step&) { return 1; }},
                    {Reads::kInputs, [](const Step& s) { return -FloorDiv(s.a(), s.b()); }}},
    {kAtan2,        {Reads::kInputs, [](const Step& s) { return DivNoNan(Cosine(s.b(), s.a()), Hypot(s.a(), s.b())); }},
                    {Reads::kInputs, [](const Step& s) { return DivNoNan(Cosine(-s.a(), s.b()), Hypot(s.a(), s.b())); }}},
    {kHypot,        {Reads::kInputs, [](const Step& s) { return Cosine(s.a(), s.b()); }},
                    {Reads::kInputs, [](const Step& s) { return Cosine(s.b(), s.a()); }}},
    {kLogAddExp,    {Reads::kInputs, [](const Step& s) { return ShareOfExp(s.a(), s.b()); }},
                    {Reads::kInputs, [](const Step& s) { return ShareOfExp(s.b(), s.a()); }}},
    {kXlogy,        {Reads::kInputs, [](const Step& s) { return XlogyByX(s.a(), s.b()); }},
                    {Reads::kInputs, [](const Step& s) { return Where(s.a() == 0 && s.b() == 0, 0, s.a() / s.b()); }}},
    {kPolygamma,    {},
                    {Reads::kInputs, [](const Step& s) { return OpCall(kPolygamma, s.a() + 1, s.b()).Run(); }}},
    {kMaximum,      {Reads::kInputs, [](const Step& s) { return Share(s.a(), s.b()); }},
                    {Reads::kInputs, [](const Step& s) { return Share(s.b(), s.a()); }}},
    {kMinimum,      {Reads::kInputs, [](const Step& s) { return Share(s.b(), s.a()); }},
                    {Reads::kInputs, [](const Step& s) { return Share(s.a(), s.b()); }}},
    {kHuber,        {Reads::kInputs, [](const Step& s) { return Clip(s.a(), -s.b(), s.b()); }},
                    {Reads::kInputs, [](const Step& s) { return Relu(Abs(s.a()) - s.b()); }}},
    {kLeakyRelu,    {Reads::kInputs, [](const Step& s) { return Where(s.a() <= 0, s.b(), 1); }},
                    {Reads::kA, [](const Step& s) { return Where(s.a() <= 0, s.a(), 0); }}},
    {kClip,         {Reads::kInputs, [](const Step& s) { return (s.a() >= s.b() && s.a() <= s.input(2)) || IsNan(s.a()); }},
                    {Reads::kInputs, [](const Step& s) { return !(s.a() >= s.b() || IsNan(s.a()) || IsAboveMax(s)); }},
                    {Reads::kInputs, [](const Step& s) { return IsAboveMax(s); }}},
    {kWhere,        {},
                    {Reads::kA, [](const Step& s) { return s.input(0); }},
                    {Reads::kA, [](const Step& s) { return !s.input(0); }}},

    {kIsNan, kConstant}, {kIsInf, kConstant}, {kIsFinite, kConstant},
    {kEqual, kConstant}, {kNotEqual, kConstant}, {kLess, kConstant}, {kLessEqual, kConstant},
    {kLogicalNot, kConstant}, {kLogicalAnd, kConstant}, {kLogicalOr, kConstant},
};
// clang-format on

}  // namespace

Tensor ShareOfExp(const Tensor& a, const Tensor& b) { return Sigmoid(Where(a == b && IsInf(a), Minimum(a, 0), a - b)); }

absl::Span<const RuleEntry> ElementwiseRules() { return kElementwiseRules; }

}  // namespace spool::internal
