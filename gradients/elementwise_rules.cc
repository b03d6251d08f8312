// The slopes of the elementwise ops.
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule_tables.h>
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

constexpr double kErfcScale = -2 * std::numbers::inv_sqrtpi;

// clang-format off
constexpr RuleEntry kRules[] = {
    {kNeg,          Reads::kNothing, [](const Step&) { return -1; }},
    {kAbs,          Reads::kInput,   [](const Step& s) { return Sign(s.x()); }},
    {kSign,         Reads::kNothing, [](const Step&) { return 0; }},
    {kSquare,       Reads::kInput,   [](const Step& s) { return s.x() + s.x(); }},
    {kReciprocal,   Reads::kOutput,  [](const Step& s) { return -Square(s.y()); }},
    {kSqrt,         Reads::kOutput,  [](const Step& s) { return 0.5 / s.y(); }},
    {kRsqrt,        Reads::kOutput,  [](const Step& s) { return -0.5 * s.y() * Square(s.y()); }},
    {kExp,          Reads::kOutput,  [](const Step& s) { return s.y(); }},
    {kExpm1,        Reads::kInput,   [](const Step& s) { return Exp(s.x()); }},
    {kLog,          Reads::kInput,   [](const Step& s) { return Reciprocal(s.x()); }},
    {kLog1p,        Reads::kInput,   [](const Step& s) { return Reciprocal(1 + s.x()); }},
    {kSin,          Reads::kInput,   [](const Step& s) { return Cos(s.x()); }},
    {kCos,          Reads::kInput,   [](const Step& s) { return -Sin(s.x()); }},
    {kErfc,         Reads::kInput,   [](const Step& s) { return kErfcScale * Exp(-Square(s.x())); }},
    {kTanh,         Reads::kInput,   [](const Step& s) { return OpCall(kTanhSlope, s.x()).Run(); }},
    {kSigmoid,      Reads::kInput,   [](const Step& s) { return OpCall(kSigmoidSlope, s.x()).Run(); }},
    {kRelu,         Reads::kOutput,  [](const Step& s) { return s.y() != 0; }},
    {kTanhSlope,    Reads::kInput | Reads::kOutput, [](const Step& s) { return -2 * Tanh(s.x()) * s.y(); }},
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
    {kMaximum,      {Reads::kInputs, [](const Step& s) { return Share(s.a(), s.b()); }},
                    {Reads::kInputs, [](const Step& s) { return Share(s.b(), s.a()); }}},
    {kMinimum,      {Reads::kInputs, [](const Step& s) { return Share(s.b(), s.a()); }},
                    {Reads::kInputs, [](const Step& s) { return Share(s.a(), s.b()); }}},
    {kWhere,        {},
                    {Reads::kA, [](const Step& s) { return s.input(0); }},
                    {Reads::kA, [](const Step& s) { return !s.input(0); }}},

    {kIsNan, kConstant}, {kIsInf, kConstant}, {kIsFinite, kConstant},
    {kEqual, kConstant}, {kNotEqual, kConstant}, {kLess, kConstant}, {kLessEqual, kConstant},
    {kLogicalNot, kConstant}, {kLogicalAnd, kConstant}, {kLogicalOr, kConstant},
};
// clang-format on

}  // namespace

absl::Span<const RuleEntry> ElementwiseRules() { return kRules; }

}  // namespace spool::internal
