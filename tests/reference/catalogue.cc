#include "tests/reference/catalogue.h"

#include <algorithm>
#include <map>
#include <stdexcept>

namespace spool {
namespace {

using nlohmann::json;
using Integers = std::vector<int64_t>;

Number NumberOf(const json& entry) {
  if (entry.is_boolean()) return entry.get<bool>();
  return entry.is_number_integer() ? Number(entry.get<int64_t>()) : Number(RealOf(entry));
}

Operand OperandOf(const json& entry) {
  if (entry.is_boolean()) return entry.get<bool>();
  return entry.is_number_integer() ? Operand(entry.get<int64_t>()) : Operand(RealOf(entry));
}

// The arguments of one op. It notes what is read, so that whatever is left over is known to be unsupported.
class Call {
 public:
  Call(const json& expression, const std::vector<Tensor>& inputs) {
    for (auto argument = expression.begin() + 1; argument != expression.end(); ++argument) {
      if (argument->is_object()) {
        options_ = *argument;
      } else {
        tensors_.push_back(argument->is_string() || argument->is_array() ? Evaluate(*argument, inputs) : Tensor());
        arguments_.push_back(*argument);
      }
    }
  }

  void CheckAllWasRead() const {
    if (!options_.empty()) throw std::invalid_argument("unknown options " + options_.dump());
    if (read_ < tensors_.size()) throw std::invalid_argument("too many arguments");
  }

  // Undefined if it is absent.
  Tensor x(size_t i = 0) {
    read_ = std::max(read_, i + 1);
    if (i >= tensors_.size() || arguments_[i].is_null()) return {};
    if (!tensors_[i].defined()) throw std::invalid_argument("a number in place of a tensor");
    return tensors_[i];
  }
  Operand operand(size_t i) {
    read_ = std::max(read_, i + 1);
    return tensors_.at(i).defined() ? Operand(tensors_[i]) : OperandOf(arguments_[i]);
  }
  const std::vector<Tensor>& all() {
    read_ = tensors_.size();
    return tensors_;
  }
  // An option that may be argument `i` instead.
  std::optional<Operand> Bound(const char* name, size_t i) {
    read_ = std::max(read_, i + 1);
    if (i < arguments_.size() && !arguments_[i].is_null()) return operand(i);
    const json value = Take(name);
    return value.is_null() ? std::nullopt : std::optional(OperandOf(value));
  }

  json Take(const char* name, const json& otherwise = {}) {
    const json value = options_.value(name, json());
    options_.erase(name);
    return value.is_null() ? otherwise : value;
  }
  // Without `otherwise`, the option is required.
  int64_t Int(const char* name, const json& otherwise = {}) { return Take(name, otherwise); }
  double Real(const char* name, double otherwise) { return RealOf(Take(name, otherwise)); }
  bool Flag(const char* name, bool otherwise = false) { return Take(name, otherwise); }
  Dims List(const char* name, const Dims& otherwise = {}) { return ListOf(Take(name), otherwise); }
  static Dims ListOf(const json& value, const Dims& otherwise) {
    if (value.is_null()) return otherwise;
    return value.is_array() ? Dims(value.get<Integers>()) : Dims(value.get<int64_t>());
  }
  // The position of the option's value among `words`. The first is the default.
  template <class Enum>
  Enum Word(const char* name, const std::vector<std::string>& words) {
    const auto found = std::ranges::find(words, Take(name, words[0]).get<std::string>());
    if (found == words.end()) throw std::invalid_argument(std::string("unknown ") + name);
    return static_cast<Enum>(found - words.begin());
  }

  Axes axes() { return List("axes", Axes::Iota(x().rank())); }
  bool keep_dims() { return Flag("keep_dims"); }
  Reduction reduction() { return Word<Reduction>("reduction", {"mean", "sum", "none"}); }
  Tensor Output(const std::vector<Tensor>& results) {
    const int64_t index = Int("output", 0);
    return results.at(index < 0 ? index + results.size() : index);
  }
  template <class Result>
  Tensor Field(Result result) {
    return Output(std::apply([](auto&... fields) { return std::vector<Tensor>{fields...}; }, result.Fields()));
  }

 private:
  std::vector<Tensor> tensors_;
  std::vector<json> arguments_;
  size_t read_ = 0;
  json options_ = json::object();
};

Tensor SplitPart(Call& c) {
  const json given = c.Take("sizes");
  const int64_t axis = c.Int("axis", 0);
  if (given.is_array()) return c.Output(Split(c.x(), given.get<Integers>(), axis));
  Integers sizes;
  for (int64_t left = c.x().dim(axis); sizes.empty() || (left > 0 && given > 0); left -= sizes.back()) {
    sizes.push_back(std::min(left, given.get<int64_t>()));
  }
  return c.Output(Split(c.x(), sizes, axis));
}

Tensor Padded(Call& c) {
  std::vector<PadWidth> widths;
  for (const json& pair : c.Take("widths")) widths.push_back({pair.at(0), pair.at(1)});
  const auto mode = c.Word<PadMode>("mode", {"constant", "reflect", "replicate", "circular"});
  const Number value = NumberOf(c.Take("value", 0));
  return Pad(c.x(), widths, {mode, mode == PadMode::kConstant ? value : 0});
}

Tensor Rolled(Call& c) {
  const Dims shifts = c.List("shift");
  const Axes axes = c.List("axis");
  if (shifts.size() != axes.size()) throw std::invalid_argument("Roll needs a shift for each axis");
  Tensor x = c.x();
  for (int i = 0; i < axes.size(); ++i) x = Roll(x, shifts[i], axes[i]);
  return x;
}

Tensor Convolved(Call& c) {
  const json padding = c.Take("padding");
  const bool named = padding == "same" || padding == "valid";
  return Conv(c.x(), c.x(1), c.x(2),
              {c.List("stride", 1), named ? 0 : Call::ListOf(padding, 0), c.List("dilation", 1), c.Int("groups", 1),
               padding == "same"});
}

Tensor Resized(Call& c) {
  const bool nearest = c.Word<int>("mode", {"nearest", "linear", "bilinear", "trilinear"}) == 0;
  return Resize(c.x(), c.List("size"), {nearest ? ResizeMode::kNearest : ResizeMode::kLinear});
}

Tensor Attend(Call& c) {
  AttentionOptions options{.mask = c.x(3), .causal = c.Flag("causal")};
  if (const json scale = c.Take("scale"); !scale.is_null()) options.scale = RealOf(scale);
  return Attention(c.x(), c.x(1), c.x(2), options);
}

Tensor Rotated(Call& c) {
  const json offset = c.Take("offset", 0);
  const double base = c.Real("base", 10000);
  return offset.is_number_integer() ? Rope(c.x(), {base, offset}) : Rope(c.x(), Scalar(RealOf(offset)), {base});
}

FftOptions FftOptionsOf(Call& c) {
  return {c.List("axes", -1), c.List("lengths"), c.Word<FftNorm>("norm", {"backward", "ortho", "forward"})};
}

StftOptions StftOptionsOf(Call& c) {
  StftOptions options{.window = c.x(1),
                      .center = c.Flag("center", true),
                      .pad_mode = c.Flag("zeros") ? PadMode::kConstant : PadMode::kReflect,
                      .normalized = c.Flag("normalized")};
  if (const json hop = c.Take("hop"); !hop.is_null()) options.hop = hop;
  if (const json length = c.Take("length"); !length.is_null()) options.length = length;
  return options;
}

Tensor MelFilters(Call& c) {
  return MelFilterBank(c.Int("mels"), c.Int("n_fft"), c.Real("sample_rate", 16000),
                       {c.Real("lowest", 0), c.Real("highest", 8000), c.Word<MelScale>("scale", {"htk", "slaney"}),
                        c.Flag("normalized")});
}

// clang-format off
#define CALL(Name, ...) {#Name, [](Call& c) { return Name(__VA_ARGS__); }}
#define FIELD(Name, ...) {#Name, [](Call& c) { return c.Field(Name(__VA_ARGS__)); }}
#define UNARY(Name) CALL(Name, c.operand(0))
#define BINARY(Name) CALL(Name, c.operand(0), c.operand(1))
#define PLAIN(Name) CALL(Name, c.x())
#define WINDOW(Name) CALL(Name, c.Int("length"), {c.Flag("periodic"), DType::kF64})
#define REDUCING(Name) CALL(Name, c.x(), c.axes(), {c.keep_dims()})

const std::map<std::string, Tensor (*)(Call&)> kCatalogue = {
    UNARY(Neg), UNARY(Abs), UNARY(Sign), UNARY(Reciprocal), UNARY(Square), UNARY(Sqrt), UNARY(Rsqrt), UNARY(Exp),
    UNARY(Expm1), UNARY(Log), UNARY(Log1p), UNARY(Log2), UNARY(Log10), UNARY(Sin), UNARY(Cos), UNARY(Tan), UNARY(Asin),
    UNARY(Acos), UNARY(Atan), UNARY(Sinh), UNARY(Cosh), UNARY(Tanh), UNARY(Asinh), UNARY(Acosh), UNARY(Atanh),
    UNARY(Erf), UNARY(Erfc), UNARY(Lgamma), UNARY(Digamma), UNARY(Floor), UNARY(Ceil), UNARY(Round), UNARY(Sigmoid),
    UNARY(Relu), UNARY(IsNan), UNARY(IsInf), UNARY(IsFinite), UNARY(LogicalNot),
    BINARY(Add), BINARY(Sub), BINARY(Mul), BINARY(Div), BINARY(DivNoNan), BINARY(FloorDiv), BINARY(Remainder),
    BINARY(Pow), BINARY(Maximum), BINARY(Minimum), BINARY(Atan2), BINARY(Hypot), BINARY(LogAddExp), BINARY(Xlogy),
    BINARY(Equal), BINARY(NotEqual), BINARY(Less), BINARY(LessEqual), BINARY(Greater), BINARY(GreaterEqual),
    BINARY(LogicalAnd), BINARY(LogicalOr),
    PLAIN(Silu), PLAIN(LogSigmoid), PLAIN(StopGradient), PLAIN(Cholesky), PLAIN(Inverse), PLAIN(Det), PLAIN(LogAbsDet),
    REDUCING(Sum), REDUCING(Mean), REDUCING(Prod), REDUCING(Max), REDUCING(Min), REDUCING(LogSumExp), REDUCING(Any),
    REDUCING(All),

    CALL(Where,           c.operand(0), c.operand(1), c.operand(2)),
    CALL(Clip,            c.operand(0), c.Bound("min", 1), c.Bound("max", 2)),
    CALL(LeakyRelu,       c.x(), {c.Real("slope", 0.01)}),
    CALL(Elu,             c.x(), {c.Real("alpha", 1)}),
    CALL(Softplus,        c.x(), {c.Real("beta", 1)}),
    CALL(Gelu,            c.x(), {c.Flag("approximate")}),
    CALL(Cast,            c.x(), DTypeNamed(c.Take("dtype"))),

    CALL(Var,             c.x(), c.axes(), {c.keep_dims(), c.Real("correction", 1)}),
    CALL(Std,             c.x(), c.axes(), {c.keep_dims(), c.Real("correction", 1)}),
    CALL(Norm,            c.x(), c.axes(), {c.keep_dims(), c.Real("ord", 2)}),
    CALL(ArgMax,          c.x(), c.Int("axis"), {c.keep_dims()}),
    CALL(ArgMin,          c.x(), c.Int("axis"), {c.keep_dims()}),
    CALL(CumSum,          c.x(), c.Int("axis")),
    CALL(CumProd,         c.x(), c.Int("axis")),
    CALL(LogCumSumExp,    c.x(), c.Int("axis")),
    CALL(Sort,            c.x(), {c.Int("axis", -1), c.Flag("descending")}),
    CALL(ArgSort,         c.x(), {c.Int("axis", -1), c.Flag("descending")}),
    FIELD(TopK,           c.x(), c.Int("k"), c.Int("axis", -1)),

    CALL(Reshape,         c.x(), c.List("shape")),
    CALL(Flatten,         c.x(), c.Int("start", 0), c.Int("end", -1)),
    CALL(Squeeze,         c.x(), c.Int("axis")),
    CALL(Unsqueeze,       c.x(), c.Int("axis")),
    CALL(Permute,         c.x(), c.List("axes")),
    CALL(Transpose,       c.x(), c.Int("a", -2), c.Int("b", -1)),
    CALL(BroadcastTo,     c.x(), c.List("shape")),
    CALL(Slice,           c.x(), c.Int("axis"), c.Int("start", 0), c.Int("stop", INT64_MAX), c.Int("step", 1)),
    CALL(Select,          c.x(), c.Int("axis"), c.Int("index")),
    CALL(Concat,          c.all(), c.Int("axis", 0)),
    CALL(Stack,           c.all(), c.Int("axis", 0)),
    {"Split",             SplitPart},
    {"Pad",               Padded},
    {"Roll",              Rolled},
    CALL(Flip,            c.x(), c.List("axes")),
    CALL(Tile,            c.x(), c.List("repeats")),
    CALL(Tril,            c.x(), c.Int("offset", 0)),
    CALL(Triu,            c.x(), c.Int("offset", 0)),
    CALL(Diagonal,        c.x(), c.Int("offset", 0)),
    CALL(Take,            c.x(), c.x(1), c.Int("axis", 0)),
    CALL(TakeAlongAxis,   c.x(), c.x(1), c.Int("axis")),
    CALL(Scatter,         c.x(), c.x(1), c.x(2), c.Int("axis")),
    CALL(ScatterAdd,      c.x(), c.x(1), c.x(2), c.Int("axis")),
    CALL(OneHot,          c.x(), c.Int("depth"), DTypeNamed(c.Take("dtype", "f32"))),

    CALL(MatMul,          c.x(), c.x(1)),
    CALL(Linear,          c.x(), c.x(1), c.x(2)),
    CALL(Einsum,          c.Take("equation").get<std::string>(), c.all()),
    CALL(Solve,           c.x(), c.x(1)),
    CALL(SolveTriangular, c.x(), c.x(1), {c.Flag("upper")}),
    FIELD(Eigh,           c.x()),
    FIELD(Qr,             c.x()),
    FIELD(Svd,            c.x()),

    PLAIN(RealPart), PLAIN(ImagPart), PLAIN(Conj), PLAIN(Angle), PLAIN(ViewAsReal), PLAIN(ViewAsComplex),
    WINDOW(HannWindow), WINDOW(HammingWindow), WINDOW(BlackmanWindow), WINDOW(BartlettWindow),
    CALL(MakeComplex,     c.x(), c.x(1)),
    CALL(Polar,           c.x(), c.x(1)),
    CALL(Fft,             c.x(), FftOptionsOf(c)),
    CALL(Ifft,            c.x(), FftOptionsOf(c)),
    CALL(Rfft,            c.x(), FftOptionsOf(c)),
    CALL(Irfft,           c.x(), FftOptionsOf(c)),
    CALL(FftShift,        c.x(), c.List("axes")),
    CALL(IfftShift,       c.x(), c.List("axes")),
    CALL(FftFrequencies,  c.Int("n"), c.Real("spacing", 1)),
    CALL(RfftFrequencies, c.Int("n"), c.Real("spacing", 1)),
    CALL(Stft,            c.x(), c.Int("n_fft"), StftOptionsOf(c)),
    CALL(Istft,           c.x(), c.Int("n_fft"), StftOptionsOf(c)),
    {"MelFilterBank",     MelFilters},

    CALL(Softmax,         c.x(), c.Int("axis", -1)),
    CALL(LogSoftmax,      c.x(), c.Int("axis", -1)),
    CALL(LayerNorm,       c.x(), c.x(1), c.x(2), {c.Real("eps", 1e-5)}),
    CALL(RmsNorm,         c.x(), c.x(1), {c.Real("eps", 1e-6)}),
    CALL(GroupNorm,       c.x(), c.Int("groups"), c.x(1), c.x(2), {c.Real("eps", 1e-5)}),
    CALL(BatchNorm,       c.x(), c.x(1), c.x(2), {c.Real("eps", 1e-5)}),
    {"Conv",              Convolved},
    CALL(ConvTranspose,   c.x(), c.x(1), c.x(2), {c.List("stride", 1), c.List("padding", 0), c.List("dilation", 1),
                                                  c.Int("groups", 1), c.List("output_padding", 0)}),
    CALL(MaxPool,         c.x(), {c.List("kernel_size"), c.List("stride"), c.List("padding", 0), c.List("dilation", 1),
                                  c.Flag("ceil_mode")}),
    CALL(AvgPool,         c.x(), {c.List("kernel_size"), c.List("stride"), c.List("padding", 0), c.Flag("ceil_mode"),
                                  c.Flag("count_include_pad", true)}),
    {"Resize",            Resized},
    {"Attention",         Attend},
    {"Rope",              Rotated},

    CALL(CrossEntropy,    c.x(), c.x(1),
                          {c.reduction(), c.Int("ignore_index", -100), c.Real("label_smoothing", 0), c.x(2)}),
    CALL(BinaryCrossEntropyWithLogits, c.x(), c.x(1), {c.reduction()}),
    CALL(MseLoss,         c.x(), c.x(1), {c.reduction()}),
    CALL(L1Loss,          c.x(), c.x(1), {c.reduction()}),
    CALL(HuberLoss,       c.x(), c.x(1), {c.reduction(), c.Real("delta", 1)}),
};
// clang-format on

}  // namespace

DType DTypeNamed(const std::string& name) {
  for (int i = 0; i < kNumDTypes; ++i) {
    if (ToString(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  throw std::invalid_argument("unknown dtype " + name);
}

double RealOf(const json& entry) {
  if (entry.is_boolean()) return entry.get<bool>() ? 1 : 0;
  return entry.is_string() ? std::stod(entry.get<std::string>()) : entry.get<double>();
}

Tensor Evaluate(const json& expression, const std::vector<Tensor>& inputs) {
  if (expression.is_string()) return inputs.at(std::stoi(expression.get<std::string>().substr(1)));
  const auto entry = kCatalogue.find(expression.at(0));
  if (entry == kCatalogue.end()) throw std::invalid_argument("unknown op " + expression[0].dump());
  Call call(expression, inputs);
  Tensor result = entry->second(call);
  call.CheckAllWasRead();
  return result;
}

}  // namespace spool
