#include "tests/reference/catalogue.h"

#include <map>

namespace spool {
namespace {

using nlohmann::json;

// The arguments of one op. Reading an option removes it, so that those left over are known to be unsupported.
struct Call {
  Operand operand(size_t i) const {
    if (!numbers[i].is_number()) return x[i];
    return numbers[i].is_number_integer() ? Operand(numbers[i].get<int64_t>()) : Operand(numbers[i].get<double>());
  }
  Tensor optional(size_t i) const { return i < x.size() ? x[i] : Tensor(); }

  json Take(const char* name, const json& otherwise) {
    const json value = options.value(name, json());
    options.erase(name);
    return value.is_null() ? otherwise : value;
  }
  int64_t Int(const char* name, int64_t otherwise = 0) { return Take(name, otherwise); }
  double Real(const char* name, double otherwise) { return Take(name, otherwise); }
  bool Flag(const char* name, bool otherwise = false) { return Take(name, otherwise); }
  Dims List(const char* name, const Dims& otherwise = {}) {
    const json value = Take(name, {});
    if (value.is_null()) return otherwise;
    return value.is_array() ? Dims(value.get<std::vector<int64_t>>()) : Dims(value.get<int64_t>());
  }
  Reduction reduction() {
    const json name = Take("reduction", "mean");
    return name == "mean" ? Reduction::kMean : (name == "sum" ? Reduction::kSum : Reduction::kNone);
  }

  std::vector<Tensor> x;
  std::vector<json> numbers;
  json options = json::object();
};

template <Tensor (*kFunction)(Operand)>
Tensor Unary(Call& c) {
  return kFunction(c.operand(0));
}

template <Tensor (*kFunction)(Operand, Operand)>
Tensor Binary(Call& c) {
  return kFunction(c.operand(0), c.operand(1));
}

template <Tensor (*kFunction)(const Tensor&, const Axes&, const ReduceOptions&)>
Tensor Reducing(Call& c) {
  return kFunction(c.x[0], c.List("axes", Axes::Iota(c.x[0].rank())), {c.Flag("keep_dims")});
}

Tensor SplitPart(Call& c) {
  const std::vector<int64_t> sizes = c.Take("sizes", {});
  return Split(c.x[0], sizes, c.Int("axis")).at(c.Int("output"));
}

Tensor Attend(Call& c) {
  const json scale = c.Take("scale", {});
  return Attention(
      c.x[0], c.x[1], c.x[2],
      {c.optional(3), c.Flag("causal"), scale.is_null() ? std::nullopt : std::optional<double>(scale.get<double>())});
}

#define UNARY(Name) \
  { #Name, Unary < Name> }
#define BINARY(Name) \
  { #Name, Binary < Name> }
#define REDUCING(Name) \
  { #Name, Reducing < Name> }
#define CALL(Name, ...)                               \
  {                                                   \
#Name, [](Call & c) { return Name(__VA_ARGS__); } \
  }

// clang-format off
const std::map<std::string, Tensor (*)(Call&)> kCatalogue = {
    UNARY(Neg), UNARY(Abs), UNARY(Sign), UNARY(Reciprocal), UNARY(Square), UNARY(Sqrt), UNARY(Rsqrt), UNARY(Exp),
    UNARY(Expm1), UNARY(Log), UNARY(Log1p), UNARY(Sin), UNARY(Cos), UNARY(Tanh), UNARY(Erfc), UNARY(Sigmoid),
    UNARY(Relu), UNARY(IsNan), UNARY(IsInf), UNARY(IsFinite), UNARY(LogicalNot),
    BINARY(Add), BINARY(Sub), BINARY(Mul), BINARY(Div), BINARY(Pow), BINARY(Maximum), BINARY(Minimum), BINARY(Equal),
    BINARY(NotEqual), BINARY(Less), BINARY(LessEqual), BINARY(Greater), BINARY(GreaterEqual), BINARY(LogicalAnd),
    BINARY(LogicalOr),
    REDUCING(Sum), REDUCING(Mean), REDUCING(Max), REDUCING(Min), REDUCING(Any), REDUCING(All),
    CALL(Where,         c.operand(0), c.operand(1), c.operand(2)),
    CALL(Gelu,          c.x[0], {c.Flag("approximate")}),
    CALL(Cast,          c.x[0], DTypeNamed(c.Take("dtype", {}))),
    CALL(StopGradient,  c.x[0]),
    CALL(ArgMax,        c.x[0], c.Int("axis"), {c.Flag("keep_dims")}),
    CALL(ArgMin,        c.x[0], c.Int("axis"), {c.Flag("keep_dims")}),
    CALL(ArgSort,       c.x[0], {c.Int("axis", -1), c.Flag("descending")}),
    CALL(Reshape,       c.x[0], c.List("shape")),
    CALL(Flatten,       c.x[0], c.Int("start"), c.Int("end", -1)),
    CALL(Squeeze,       c.x[0], c.Int("axis")),
    CALL(Unsqueeze,     c.x[0], c.Int("axis")),
    CALL(Permute,       c.x[0], c.List("axes")),
    CALL(Transpose,     c.x[0], c.Int("a", -2), c.Int("b", -1)),
    CALL(BroadcastTo,   c.x[0], c.List("shape")),
    CALL(Slice,         c.x[0], c.Int("axis"), c.Int("start"), c.Int("stop", INT64_MAX), c.Int("step", 1)),
    CALL(Select,        c.x[0], c.Int("axis"), c.Int("index")),
    CALL(Concat,        c.x, c.Int("axis")),
    CALL(Stack,         c.x, c.Int("axis")),
    {"Split",           SplitPart},
    CALL(Take,          c.x[0], c.x[1], c.Int("axis")),
    CALL(TakeAlongAxis, c.x[0], c.x[1], c.Int("axis")),
    CALL(ScatterAdd,    c.x[0], c.x[1], c.x[2], c.Int("axis")),
    CALL(MatMul,        c.x[0], c.x[1]),
    CALL(Linear,        c.x[0], c.x[1], c.optional(2)),
    CALL(Softmax,       c.x[0], c.Int("axis", -1)),
    CALL(LogSoftmax,    c.x[0], c.Int("axis", -1)),
    CALL(LayerNorm,     c.x[0], c.optional(1), c.optional(2), {c.Real("eps", 1e-5)}),
    CALL(Conv,          c.x[0], c.x[1], c.optional(2),
                        {c.List("stride", 1), c.List("padding", 0), c.List("dilation", 1), c.Int("groups", 1)}),
    CALL(MaxPool,       c.x[0], {c.List("kernel_size"), c.List("stride"), c.List("padding", 0), c.List("dilation", 1),
                                 c.Flag("ceil_mode")}),
    CALL(AvgPool,       c.x[0], {c.List("kernel_size"), c.List("stride"), c.List("padding", 0), c.Flag("ceil_mode"),
                                 c.Flag("count_include_pad", true)}),
    {"Attention",       Attend},
    CALL(CrossEntropy,  c.x[0], c.x[1], {c.reduction(), c.Int("ignore_index", -100), c.Real("label_smoothing", 0)}),
    CALL(MseLoss,       c.x[0], c.x[1], {c.reduction()}),
};
// clang-format on

}  // namespace

DType DTypeNamed(const std::string& name) {
  for (int i = 0; i < kNumDTypes; ++i) {
    if (ToString(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  throw std::invalid_argument("unknown dtype " + name);
}

bool InCatalogue(const json& expression) {
  if (!expression.is_array()) return true;
  return kCatalogue.contains(expression[0]) && std::all_of(expression.begin() + 1, expression.end(), InCatalogue);
}

Tensor Evaluate(const json& expression, const std::vector<Tensor>& inputs) {
  if (expression.is_string()) return inputs.at(std::stoi(expression.get<std::string>().substr(1)));
  Call call;
  for (auto argument = expression.begin() + 1; argument != expression.end(); ++argument) {
    if (argument->is_object()) {
      call.options = *argument;
    } else {
      call.x.push_back(argument->is_number() ? Tensor() : Evaluate(*argument, inputs));
      call.numbers.push_back(*argument);
    }
  }
  Tensor result = kCatalogue.at(expression[0])(call);
  return call.options.empty() ? result
                              : ErrorTensor(absl::InvalidArgumentError("unknown options " + call.options.dump()));
}

}  // namespace spool
