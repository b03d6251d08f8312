// The functors are applied to terms, which remember how they were made, and are then printed.
#include <spool/backends/c/c_expression.h>

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <memory>
#include <numbers>

namespace spool::internal {
namespace {

namespace on_terms {

struct Step;

// In a pattern, $0 to $2 are the operands, @ ends the name of a function for floats, # is the unsigned type, and ~ is
// the function for powers of integers.
struct Term {
  Term(double value) : number(value) {}
  Term(const char* for_floats, const char* for_integers, std::vector<Term> operands, bool is_truth = false);

  double number = 0;
  // The position of one of the op's own operands, or -1.
  int operand = -1;
  std::shared_ptr<const Step> step;
};

struct Step {
  const char* for_floats;
  const char* for_integers;
  std::vector<Term> operands;
  bool is_truth;
};

Term::Term(const char* for_floats, const char* for_integers, std::vector<Term> operands, bool is_truth)
    : step(std::make_shared<const Step>(Step{for_floats, for_integers, std::move(operands), is_truth})) {}

Term Truth(const char* pattern, std::vector<Term> operands) { return {pattern, pattern, std::move(operands), true}; }

// Signed overflow is undefined in C, so integers wrap as unsigned ones.
Term operator-(const Term& x) { return {"-$0", "0 - (#)$0", {x}}; }
Term operator+(const Term& a, const Term& b) { return {"$0 + $1", "(#)$0 + (#)$1", {a, b}}; }
Term operator-(const Term& a, const Term& b) { return {"$0 - $1", "(#)$0 - (#)$1", {a, b}}; }
Term operator*(const Term& a, const Term& b) { return {"$0 * $1", "(#)$0 * (#)$1", {a, b}}; }
Term operator/(const Term& a, const Term& b) {
  return {"$0 / $1", "$1 == 0 ? 0 : $1 == -1 ? 0 - (#)$0 : (#)($0 / $1)", {a, b}};
}
Term operator<(const Term& a, const Term& b) { return Truth("$0 < $1", {a, b}); }
Term operator<=(const Term& a, const Term& b) { return Truth("$0 <= $1", {a, b}); }
Term operator&(const Term& a, const Term& b) { return Truth("$0 && $1", {a, b}); }
Term operator|(const Term& a, const Term& b) { return Truth("$0 || $1", {a, b}); }
Term operator!(const Term& x) { return Truth("!$0", {x}); }
Term operator==(const Term& a, const Term& b) {
  // Compilers warn of an integer that is compared with itself.
  return {"$0 == $1", a.operand >= 0 && a.operand == b.operand ? "1" : "$0 == $1", {a, b}, true};
}
Term Select(const Term& condition, const Term& a, const Term& b) {
  return {"$0 ? $1 : $2", "$0 ? $1 : $2", {condition, a, b}};
}
// No short cut is taken.
bool AllOf(const Term&) { return false; }

// clang-format off
#define SPOOL_FROM_LIBM(X)                                                                                         \
  X(Floor, floor) X(Ceil, ceil) X(Round, rint) X(Sqrt, sqrt) X(Exp, exp) X(Expm1, expm1) X(Log, log)               \
  X(Log1p, log1p) X(Log2, log2) X(Log10, log10) X(Sin, sin) X(Cos, cos) X(Tan, tan) X(Asin, asin) X(Acos, acos)    \
  X(Atan, atan) X(Sinh, sinh) X(Cosh, cosh) X(Tanh, tanh) X(Asinh, asinh) X(Acosh, acosh) X(Atanh, atanh)          \
  X(Erf, erf) X(Erfc, erfc) X(Lgamma, lgamma)
// clang-format on
// Only the roundings take integers, and leave them as they are.
#define SPOOL_MATH(Name, function) \
  Term Math##Name(const Term& x) { return {#function "@($0)", "$0", {x}}; }
SPOOL_FROM_LIBM(SPOOL_MATH)
#undef SPOOL_MATH
#undef SPOOL_FROM_LIBM

Term MathAbs(const Term& x) { return {"fabs@($0)", "$0 < 0 ? 0 - (#)$0 : (#)$0", {x}}; }
Term MathPow(const Term& a, const Term& b) { return {"pow@($0, $1)", "~($0, $1)", {a, b}}; }
Term MathAtan2(const Term& a, const Term& b) { return {"atan2@($0, $1)", "", {a, b}}; }
Term MathHypot(const Term& a, const Term& b) { return {"hypot@($0, $1)", "", {a, b}}; }
Term MathFmod(const Term& a, const Term& b) {
  return {"fmod@($0, $1)", "$1 == 0 ? $0 : $1 == -1 ? 0 : $0 % $1", {a, b}};
}
Term MathPolygamma(const Term&, const Term&) { return 0; }
Term MathQuotient(const Term& a, const Term& b) { return a / b; }
Term MathDecay(const Term& x) { return MathExp(-MathAbs(x)); }
Term MathNormalBell(const Term& x) { return MathExp(x * x * -0.5); }
Term MathNormalTail(const Term& x) { return MathErfc(x * (std::numbers::sqrt2 / 2)) * 0.5; }

#define SPOOL_FUNCTOR static
#include <spool/ops/elementwise/functors.h>
#undef SPOOL_FUNCTOR

template <class Functor, size_t... kPosition>
Term Applied(std::index_sequence<kPosition...>) {
  const auto operand = [](int position) {
    Term term = 0;
    term.operand = position;
    return term;
  };
  return Functor::Apply(operand(kPosition)...);
}

Term TermOf(ScalarOp op) {
  switch (op) {
#define SPOOL_CASE(Name, arity, ...) \
  case ops::k##Name##Id: return Applied<Name##Functor>(std::make_index_sequence<arity>());
    SPOOL_ELEMENTWISE_OPS(SPOOL_CASE)
#undef SPOOL_CASE
    default: return 0;
  }
}

}  // namespace on_terms

using on_terms::Term;

// A negative exponent gives the whole part of the reciprocal.
constexpr char kIntegerPower[] = R"((long long base, long long exponent) {
  unsigned long long result = 1, square = (unsigned long long)base;
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  for (; exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return (long long)result;
})";

// Writes each step of a term once, as a constant.
class TermPrinter {
 public:
  TermPrinter(CDefinitions& definitions, DType dtype, absl::Span<const std::string> operands)
      : definitions_(definitions), dtype_(dtype), operands_(operands) {}

  // Narrow integers are computed as C would promote them.
  const char* type() const { return IsFloating(dtype_) || dtype_ == DType::kI64 ? CTypeOf(dtype_) : "int"; }
  const CCode& code() const { return code_; }

  std::string Expression(const Term& term) {
    if (term.step == nullptr) return Name(term);
    const std::string pattern = IsFloating(dtype_) ? term.step->for_floats : term.step->for_integers;
    std::vector<std::pair<std::string, std::string>> parts = {{"@", dtype_ == DType::kF32 ? "f" : ""},
                                                              {"#", Text("unsigned ", type())}};
    if (pattern.starts_with('~'))
      parts.emplace_back("~", definitions_.Define("power", "static long long", kIntegerPower));
    for (size_t i = 0; i < term.step->operands.size(); ++i)
      parts.emplace_back(Text("$", i), Name(term.step->operands[i]));
    const std::string text = absl::StrReplaceAll(pattern, parts);
    return pattern.find_first_of("#~") != std::string::npos ? Text("(", type(), ")(", text, ")") : text;
  }

 private:
  std::string Name(const Term& term) {
    if (term.step == nullptr) return term.operand >= 0 ? operands_[term.operand] : CLiteral(term.number, dtype_);
    const std::string expression = Expression(term);
    std::string& name = names_[expression];
    if (name.empty()) {
      name = code_.NewName("v");
      code_.Line("const ", term.step->is_truth ? "int" : type(), " ", name, " = ", expression, ";");
    }
    return name;
  }

  CDefinitions& definitions_;
  DType dtype_;
  absl::Span<const std::string> operands_;
  CCode code_;
  std::map<std::string, std::string> names_;
};

}  // namespace

bool HasCExpression(ScalarOp op) { return op != ops::kPolygammaId; }

std::string CExpression(CDefinitions& definitions, ScalarOp op, DType dtype, absl::Span<const std::string> operands) {
  if (dtype == DType::kBool && (op == ops::kAddId || op == ops::kMulId))
    op = op == ops::kAddId ? ops::kLogicalOrId : ops::kLogicalAndId;
  const Term term = on_terms::TermOf(op);
  if (IsFloating(dtype)) {
    TermPrinter in_line(definitions, dtype, operands);
    std::string expression = in_line.Expression(term);
    if (in_line.code().text().empty()) return expression;
  }
  const std::string names[] = {"a", "b", "c"};
  TermPrinter printer(definitions, dtype, names);
  const std::string result = printer.Expression(term);
  const bool is_truth = IsPredicate(op) || dtype == DType::kBool;
  std::vector<std::string> parameters;
  for (size_t i = 0; i < operands.size(); ++i)
    parameters.push_back(Text(op == ops::kWhereId && i == 0 ? "int" : printer.type(), " ", names[i]));
  const std::string function = definitions.Define(
      Text(ops::All()[op]->name, "_", dtype), Text("static inline ", is_truth ? "int" : CTypeOf(dtype)),
      Text("(", absl::StrJoin(parameters, ", "), ") {\n", printer.code().text(), "  return ", result, ";\n}"));
  return Text(function, "(", absl::StrJoin(operands, ", "), ")");
}

std::string CConversion(CDefinitions& definitions, DType from, DType to, const std::string& operand) {
  if (from == to) return operand;
  if (to == DType::kBool) return Text(operand, " != 0");
  if (!IsFloating(from) || IsFloating(to)) return Text("(", CTypeOf(to), ")", operand);
  // C leaves NaN, and values out of range, undefined.
  const DType whole = to == DType::kI32 ? to : DType::kI64;
  const std::string function =
      definitions.Define(Text("to_", whole), Text("static inline ", CTypeOf(whole)),
                         Text("(", CTypeOf(from), " a) {\n  if (fabs", from == DType::kF32 ? "f" : "", "(a) < ",
                              CLiteral(static_cast<double>(MaxInteger(whole)), from), ") return (", CTypeOf(whole),
                              ")a;\n  return a != a ? 0 : a < 0 ? ", CLiteral(MinInteger(whole)), " : ",
                              CLiteral(MaxInteger(whole)), ";\n}"));
  return Text("(", CTypeOf(to), ")", function, "(", operand, ")");
}

}  // namespace spool::internal
