// An op that ONNX lacks is its functor, applied to terms that write a node for each step.
#include <spool/onnx/export/writer.h>
#include <spool/ops/op_list.h>

#include <cmath>
#include <numbers>

namespace spool::internal::onnx {
namespace {
namespace on_nodes {

// A number, or else a value of the graph.
struct Term {
  Term(double value) : number(value) {}
  Term(const NodeCall& its_call, std::string its_name) : call(&its_call), name(std::move(its_name)) {}

  double number = 0;
  const NodeCall* call = nullptr;
  std::string name;
};

// At least one of the operands is a value.
Term Step(const char* op, std::initializer_list<Term> operands, const WrittenAttributes& attributes = {}) {
  const NodeCall* call = nullptr;
  for (const Term& operand : operands) call = call != nullptr ? call : operand.call;
  Names inputs;
  for (const Term& operand : operands)
    inputs.push_back(operand.call != nullptr ? operand.name : call->write.Scalar(operand.number, call->dtype));
  return {*call, call->write(op, inputs, attributes)};
}

Term operator-(const Term& x) { return Step("Neg", {x}); }
Term operator+(const Term& a, const Term& b) { return Step("Add", {a, b}); }
Term operator-(const Term& a, const Term& b) { return Step("Sub", {a, b}); }
Term operator*(const Term& a, const Term& b) { return Step("Mul", {a, b}); }
Term operator/(const Term& a, const Term& b) { return Step("Div", {a, b}); }
Term operator<(const Term& a, const Term& b) { return Step("Less", {a, b}); }
Term operator<=(const Term& a, const Term& b) { return Step("LessOrEqual", {a, b}); }
Term operator==(const Term& a, const Term& b) { return Step("Equal", {a, b}); }
Term operator&(const Term& a, const Term& b) { return Step("And", {a, b}); }
Term operator|(const Term& a, const Term& b) { return Step("Or", {a, b}); }
Term operator!(const Term& x) { return Step("Not", {x}); }
Term Select(const Term& condition, const Term& a, const Term& b) { return Step("Where", {condition, a, b}); }
// No short cut is taken.
bool AllOf(const Term&) { return false; }

// clang-format off
#define SPOOL_IN_ONNX(X)                                                                                      \
  X(Abs) X(Floor) X(Ceil) X(Round) X(Sqrt) X(Exp) X(Log) X(Sin) X(Cos) X(Tan) X(Asin) X(Acos) X(Atan) X(Sinh) \
  X(Cosh) X(Tanh) X(Asinh) X(Acosh) X(Atanh) X(Erf)
// clang-format on
// Of these, only Abs changes an integer.
#define SPOOL_MATH(Name)                                                                         \
  Term Math##Name(const Term& x) {                                                               \
    return IsFloating(x.call->dtype) || std::string_view(#Name) == "Abs" ? Step(#Name, {x}) : x; \
  }
SPOOL_IN_ONNX(SPOOL_MATH)
#undef SPOOL_MATH
#undef SPOOL_IN_ONNX

Term MathLog2(const Term& x) { return MathLog(x) * std::numbers::log2e; }
Term MathLog10(const Term& x) { return MathLog(x) * std::numbers::log10e; }
Term MathErfc(const Term& x) { return 1 - MathErf(x); }
Term MathPow(const Term& a, const Term& b) { return Step("Pow", {a, b}); }
Term MathQuotient(const Term& a, const Term& b) { return a / b; }
Term MathDecay(const Term& x) { return MathExp(-MathAbs(x)); }
Term MathNormalBell(const Term& x) { return MathExp(x * x * -0.5); }
Term MathNormalTail(const Term& x) { return MathErfc(x * (std::numbers::sqrt2 / 2)) * 0.5; }
// ElementwiseWriter has no writer for these two.
Term MathLgamma(const Term& x) { return x; }
Term MathPolygamma(const Term& order, const Term&) { return order; }

Term MathFmod(const Term& a, const Term& b) {
  return IsFloating(a.call->dtype) ? Step("Mod", {a, b}, {{"fmod", 1}}) : a - a / b * b;
}

// The quotient makes up for what the sum has rounded away.
Term MathLog1p(const Term& x) {
  const Term sum = 1 + x;
  const Term kept = sum - 1;
  return Select(kept == 0, x, MathLog(sum) * Select(kept == x, 1, x / kept));
}

Term MathExpm1(const Term& x) {
  const Term half = MathTanh(x * 0.5);
  return Select(MathAbs(x) < 0.5, 2 * half / (1 - half), MathExp(x) - 1);
}

Term MathAtan2(const Term& y, const Term& x) {
  const auto sign = [](const Term& value) { return Select((value < 0) | (1 / value < 0), -1, 1); };
  const Term angle = MathAtan(Select(MathAbs(y) == MathAbs(x), Step("Sign", {MathAbs(y)}), MathAbs(y / x)));
  return sign(y) * Select(sign(x) < 0, std::numbers::pi - angle, angle);
}

Term MathHypot(const Term& a, const Term& b) {
  const Term greater = Step("Max", {MathAbs(a), MathAbs(b)});
  const Term ratio = Select(MathAbs(a) == MathAbs(b), 1, Step("Min", {MathAbs(a), MathAbs(b)}) / greater);
  return greater * MathSqrt(1 + ratio * ratio);
}

#define SPOOL_FUNCTOR static
#include <spool/ops/elementwise/functors.h>
#undef SPOOL_FUNCTOR

template <class Functor, size_t... kPosition>
Names Applied(const NodeCall& call, std::index_sequence<kPosition...>) {
  return {Functor::Apply(Term(call, call.in[kPosition])...).name};
}

#define SPOOL_WRITER(Name, arity, domain, form)                                                          \
  {&ops::k##Name,                                                                                        \
   [](const NodeCall& call) { return Applied<Name##Functor>(call, std::make_index_sequence<arity>()); }, \
   Domain::domain != Domain::kBool},
constexpr NodeWriter kFunctorWriters[] = {SPOOL_ELEMENTWISE_OPS(SPOOL_WRITER)};
#undef SPOOL_WRITER

}  // namespace on_nodes

constexpr NodeWriter kDirectWriters[] = {
    {&ops::kSigmoid, WriteNamesake},
    {&ops::kRelu, WriteNamesake},
    {&ops::kMaximum, [](const NodeCall& call) -> Names { return {call.write("Max", call.in)}; }},
    {&ops::kMinimum, [](const NodeCall& call) -> Names { return {call.write("Min", call.in)}; }}};

}  // namespace

const NodeWriter* ElementwiseWriter(const OpDef& op) {
  if (&op == &ops::kLgamma || &op == &ops::kPolygamma) return nullptr;
  for (const NodeWriter& writer : kDirectWriters) {
    if (writer.op == &op) return &writer;
  }
  return &on_nodes::kFunctorWriters[op.id - kNumCoreOps];
}

}  // namespace spool::internal::onnx
