// The operators that work on each element by itself.
#include <spool/onnx/import/operators.h>
#include <spool/ops/activation.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>

namespace spool::internal::onnx {
namespace {

// Halves are rounded once, at the end.
template <class Function>
Tensor Widely(const Call& c, const Function& f) {
  return RoundLike(f(Widen(c.x())), c.x());
}

Tensor Folded(const Call& c, Tensor (*combine)(Operand, Operand)) {
  Tensor total = c.x();
  for (const Tensor& next : c.All(1)) total = combine(std::move(total), next);
  return total;
}

// Where truncation and the floor differ.
Tensor RoundsUp(const Tensor& a, const Tensor& b) { return Remainder(a, b) != 0 && (a < 0) != (b < 0); }

Tensor Quotient(const Tensor& a, const Tensor& b) {
  return IsInteger(a.dtype()) ? FloorDiv(a, b) + RoundsUp(a, b) : a / b;
}

Values Modulo(const Call& c) {
  const Tensor a = c.x();
  const Tensor b = c.x(1);
  if (!c.Flag("fmod")) return Remainder(a, b);
  if (IsInteger(a.dtype())) return Remainder(a, b) - RoundsUp(a, b) * b;
  const Tensor size = Remainder(Abs(a), Abs(b));
  return Where(a < 0, -size, size);
}

Values Power(const Call& c) {
  const Tensor base = c.x();
  const Tensor exponent = c.x(1);
  // Pow has quicker ways for some numbers.
  if (IsFloating(base.dtype()) && c.value(1).known && exponent.size() == 1 && exponent.rank() <= base.rank())
    return Pow(base, c.ReadNumber(1));
  const bool fractional = IsInteger(base.dtype()) && IsFloating(exponent.dtype());
  return Cast(Pow(fractional ? Cast(base, DType::kF64) : base, exponent), base.dtype());
}

Values Clipped(const Call& c) {
  const auto bound = [&](const char* name, int i) -> std::optional<Operand> {
    if (c.Has(i)) return Reshape(c.x(i), {});
    return c.Has(name) ? std::optional<Operand>(c.Float(name)) : std::nullopt;
  };
  return c.Has(1) || c.Has(2) || c.Has("min") || c.Has("max") ? Clip(c.x(), bound("min", 1), bound("max", 2)) : c.x();
}

// Spool has no ops on bits, so each gets an element of its own.
Tensor Bitwise(const Call& c, Tensor (*combine)(Operand, Operand)) {
  const DType dtype = c.x().dtype();
  const Tensor weights = Pow(2, Arange(8 * SizeOf(dtype)));
  const auto bits = [&](const Tensor& x) {
    const Tensor wide = Unsqueeze(Cast(x, DType::kI64), -1);
    return Where(weights < 0, wide < 0, Remainder(FloorDiv(wide, Maximum(weights, 1)), 2) != 0);
  };
  return Cast(Sum(combine(bits(c.x()), bits(c.x(1))) * weights, -1), dtype);
}

Values Shift(const Call& c) {
  const DType dtype = c.x().dtype();
  const Tensor x = Cast(c.x(), DType::kI64);
  const Tensor places = Cast(c.x(1), DType::kI64);
  const Tensor within = places >= 0 && places < 8 * SizeOf(dtype);
  const Tensor factor = Pow(2, Where(within, places, 0));
  if (c.Word("direction", {"LEFT", "RIGHT"}) == 0) return Cast(Where(within, x * factor, 0), dtype);
  return Cast(Where(within && factor > 0, FloorDiv(x, Maximum(factor, 1)), Where(x < 0, -1, 0)), dtype);
}

Tensor GeluOf(const Call& c, const Tensor& x) { return Gelu(x, {c.Word("approximate", {"none", "tanh"}) == 1}); }
Tensor SwishOf(const Call& c, const Tensor& x) { return x * Sigmoid(c.Float("alpha", 1) * x); }

Tensor Shrunk(const Call& c, const Tensor& x) {
  const double edge = c.Float("lambd", 0.5);
  return Cast(Where(x < -edge, x + c.Float("bias", 0), Where(x > edge, x - c.Float("bias", 0), 0)), x.dtype());
}

Values Dropped(const Call& c) {
  if (c.Has(2) && c.ReadNumber(2) != 0 && (!c.Has(1) || c.ReadNumber(1) != 0))
    Refuse("is in training mode, and would draw at random; export the model for evaluation");
  return {c.x(), Ones(c.x().shape(), c.opset() < 10 ? c.x().dtype() : DType::kBool)};
}

#define SPOOL_SAME(Name) \
  { #Name, SPOOL_RUN(Name(c.x())) }
#define SPOOL_BINARY(name, Function) \
  { name, SPOOL_RUN(Function(c.x(), c.x(1))) }
#define SPOOL_WIDELY(...) SPOOL_RUN(Widely(c, [&](const Tensor& x) { return __VA_ARGS__; }))

// clang-format off
constexpr Operator kElementwiseOperators[] = {
    SPOOL_SAME(Abs), SPOOL_SAME(Neg), SPOOL_SAME(Sign), SPOOL_SAME(Floor), SPOOL_SAME(Ceil), SPOOL_SAME(Round),
    SPOOL_SAME(Reciprocal), SPOOL_SAME(Sqrt), SPOOL_SAME(Exp), SPOOL_SAME(Expm1), SPOOL_SAME(Log), SPOOL_SAME(Log1p),
    SPOOL_SAME(Sin), SPOOL_SAME(Cos), SPOOL_SAME(Tan), SPOOL_SAME(Asin), SPOOL_SAME(Acos), SPOOL_SAME(Atan),
    SPOOL_SAME(Sinh), SPOOL_SAME(Cosh), SPOOL_SAME(Tanh), SPOOL_SAME(Asinh), SPOOL_SAME(Acosh), SPOOL_SAME(Atanh),
    SPOOL_SAME(Erf), SPOOL_SAME(Relu), SPOOL_SAME(Sigmoid), SPOOL_SAME(Softplus),

    SPOOL_BINARY("Add", Add), SPOOL_BINARY("Sub", Sub), SPOOL_BINARY("Mul", Mul), SPOOL_BINARY("Div", Quotient),
    SPOOL_BINARY("Equal", Equal), SPOOL_BINARY("Less", Less), SPOOL_BINARY("LessOrEqual", LessEqual),
    SPOOL_BINARY("Greater", Greater), SPOOL_BINARY("GreaterOrEqual", GreaterEqual),
    SPOOL_BINARY("And", LogicalAnd), SPOOL_BINARY("Or", LogicalOr), SPOOL_BINARY("Xor", NotEqual),

    {"Mod",        Modulo, "fmod"},
    {"Pow",        Power},
    {"Clip",       Clipped, "min max"},
    {"Max",        SPOOL_RUN(Folded(c, Maximum))},
    {"Min",        SPOOL_RUN(Folded(c, Minimum))},
    {"Sum",        SPOOL_RUN(Folded(c, Add))},
    {"Mean",       SPOOL_RUN(Folded(c, Add) / c.num_inputs())},
    {"Not",        SPOOL_RUN(!c.x())},
    {"Where",      SPOOL_RUN(Where(c.x(), c.x(1), c.x(2)))},
    {"IsNaN",      SPOOL_RUN(IsNan(c.x()))},
    {"IsInf",      SPOOL_RUN(IsInf(c.x()) && Where(c.x() > 0, c.Flag("detect_positive", true), c.Flag("detect_negative", true))),
                   "detect_positive detect_negative"},
    {"Cast",       SPOOL_RUN(Cast(c.x(), c.Type("to"))), "to saturate round_mode"},
    {"BitwiseAnd", SPOOL_RUN(Bitwise(c, LogicalAnd))},
    {"BitwiseOr",  SPOOL_RUN(Bitwise(c, LogicalOr))},
    {"BitwiseXor", SPOOL_RUN(Bitwise(c, NotEqual))},
    {"BitwiseNot", SPOOL_RUN(-1 - c.x())},
    {"BitShift",   Shift, "direction"},
    {"Dropout",    Dropped, "ratio seed", 0b110, 7},

    {"LeakyRelu",       SPOOL_RUN(LeakyRelu(c.x(), {c.Float("alpha", 0.01)})), "alpha"},
    {"PRelu",           SPOOL_RUN(Where(c.x() < 0, c.x() * c.x(1), c.x())), "", 0, 7},
    {"ThresholdedRelu", SPOOL_RUN(Where(c.x() > c.Float("alpha", 1), c.x(), 0)), "alpha"},
    {"Elu",             SPOOL_RUN(Elu(c.x(), {c.Float("alpha", 1)})), "alpha"},
    {"Gelu",            SPOOL_RUN(GeluOf(c, c.x())), "approximate"},
    {"Selu",            SPOOL_WIDELY(c.Float("gamma", 1.0507009873554805) * Elu(x, {c.Float("alpha", 1.6732632423543772)})), "alpha gamma"},
    {"Celu",            SPOOL_WIDELY(Where(x > 0, x, c.Float("alpha", 1) * Expm1(x / c.Float("alpha", 1)))), "alpha"},
    {"HardSigmoid",     SPOOL_WIDELY(Clip(c.Float("alpha", 0.2) * x + c.Float("beta", 0.5), 0, 1)), "alpha beta"},
    {"HardSwish",       SPOOL_WIDELY(x * Clip(x * (1.0 / 6) + 0.5, 0, 1))},
    {"Mish",            SPOOL_WIDELY(x * Tanh(Softplus(x)))},
    {"Softsign",        SPOOL_WIDELY(x / (1 + Abs(x)))},
    {"Shrink",          SPOOL_WIDELY(Shrunk(c, x)), "bias lambd"},
    {"Swish",           SPOOL_WIDELY(SwishOf(c, x)), "alpha"},
    {"SwiGLU",          SPOOL_WIDELY(SwishOf(c, x) * c.x(1)), "alpha"},
    {"GeGLU",           SPOOL_WIDELY(GeluOf(c, x) * c.x(1)), "approximate"},
};
// clang-format on

}  // namespace

absl::Span<const Operator> ElementwiseOperators() { return kElementwiseOperators; }

}  // namespace spool::internal::onnx
