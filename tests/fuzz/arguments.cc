// The targets for the arguments of functions.
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.h"
#include "tests/reference/catalogue.h"

namespace spool {
namespace {

using nlohmann::json;

// Reads an input as a series of choices. Past its end, each is the first, which changes nothing.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : rest_(bytes) {}

  int Below(int count) {
    if (rest_.empty()) return 0;
    return static_cast<unsigned char>(std::exchange(rest_, rest_.substr(1))[0]) % count;
  }
  int64_t Size() { return std::array{0, 1, 2, 3, 4, 5, 7, 17, 33}[Below(9)]; }
  int64_t Integer() {
    constexpr int64_t kLarge[] = {64, 1000, INT32_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX - 1, INT64_MAX};
    const int choice = Below(32);
    return choice < 18 ? choice - 8 : choice % 2 == 0 ? kLarge[choice / 2 - 9] : -1 - kLarge[choice / 2 - 9];
  }
  double Real() { return std::array<double, 9>{0, -1, 0.5, 1e-320, 1e30, -1e308, INFINITY, -INFINITY, NAN}[Below(9)]; }

 private:
  std::string_view rest_;
};

const std::vector<json>& Cases() {
  static const std::vector<json> cases = [] {
    std::vector<json> all;
    std::ifstream file(SPOOL_SOURCE_DIR "/tests/reference/reference.jsonl");
    for (std::string line; std::getline(file, line);) all.push_back(json::parse(line));
    return all;
  }();
  return cases;
}

void Change(json& part, Choices& choices) {
  if (part.is_structured()) {
    for (json& entry : part) Change(entry, choices);
    const int choice = part.is_array() && !part.empty() && !part[0].is_string() ? choices.Below(8) : 0;
    if (choice == 1) part.erase(part.size() - 1);
    for (int more = choice == 2 ? 1 : (choice == 3 ? kMaxRank : 0); more > 0; --more) part.push_back(part.back());
  } else if (!part.is_string() && choices.Below(2) == 1) {
    part = part.is_boolean() ? json(!part.get<bool>())
                             : (part.is_number_float() ? json(choices.Real()) : json(choices.Integer()));
  }
}

// Sizes that are `from` become `to` in every input, so that the inputs can still fit together.
Tensor ChangedInput(const json& given, int64_t from, int64_t to, Choices& choices) {
  DType dtype = DTypeNamed(given.at("dtype"));
  std::vector<int64_t> shape = given.at("shape");
  std::ranges::replace(shape, from, to);
  std::vector<double> values;
  for (const json& entry : given.at("data")) values.push_back(RealOf(entry));
  if (values.empty()) values.push_back(0);
  const int choice = choices.Below(8);
  if (choice == 1) dtype = static_cast<DType>(choices.Below(kNumDTypes));
  if (choice == 2 && !shape.empty()) shape[choices.Below(std::ssize(shape))] = choices.Size();
  if (choice == 3 && !shape.empty()) shape.erase(shape.begin());
  if (choice == 4) shape.insert(shape.begin(), 1 + choices.Below(kMaxRank), 1);
  if (choice == 5) values[0] = IsFloating(dtype) ? choices.Real() : static_cast<double>(choices.Integer());
  const int64_t size = Shape(shape).Product();
  if (size > 5000) return Zeros(0, dtype);
  const Tensor cycled = Take(Constant(values), Remainder(Arange(size), values.size()));
  const Tensor input = Reshape(Cast(cycled, dtype), shape);
  if (choice == 6 && input.rank() > 0) return Flip(input, -1);
  return choice == 7 ? Full(shape, values[0], dtype) : input;
}

// Refuses large results. A view can be far larger than memory, and summing it would rightly take its time.
class SmallContext final : public DecoratorContext {
 public:
  SmallContext() : DecoratorContext(kKind, &DefaultContext()) {}
  OperationPtr CreateOperation() override { return OperationPtr(new Operation(this)); }

 private:
  struct Operation final : DecoratorOperation {
    explicit Operation(SmallContext* context) : DecoratorOperation(kKind, context) {}
    absl::Status Execute(absl::Span<Tensor> outputs) override {
      const absl::Status status = ExecuteInParent(outputs);
      const bool small = std::ranges::all_of(outputs, [](const Tensor& output) { return output.size() <= 100'000; });
      return small ? status : absl::ResourceExhaustedError("large");
    }
  };
};

}  // namespace

// Changes one of the reference cases, and runs it under some transforms.
void FuzzOpArguments(std::string_view input) {
  Choices choices(input);
  const size_t high = choices.Below(256);
  const json& original = Cases()[(high * 256 + choices.Below(256)) % Cases().size()];
  const int mode = choices.Below(5);
  const int64_t from = choices.Size();
  const int64_t to = choices.Size();
  json expression = original.at("expr");
  Change(expression, choices);
  std::vector<Tensor> inputs;
  for (const json& given : original.at("inputs")) inputs.push_back(ChangedInput(given, from, to, choices));

  static const bool verbose = std::getenv("SPOOL_FUZZ_VERBOSE") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  for (const Tensor& x : inputs) std::clog << (verbose ? ToString(x.spec()) + " " : "");
  if (verbose) std::clog << expression << " in mode " << mode << '\n';
  const auto f = [&](const std::vector<Tensor>& x) { return Evaluate(expression, x); };
  const auto look = [](auto results) { ForEachTensor(results, [](const Tensor& x) { Accepted(x.status()); }); };
  try {
    const Tensor value = [&] {
      SmallContext small;
      const ContextScope scope(small);
      return f(inputs);
    }();
    look(inputs);
    if (!Accepted(value.status())) return;
    ToString(value);
    const auto gradient = Grad([&](const std::vector<Tensor>& x) { return Sum(Cast(f(x), DType::kF64)); });
    if (mode == 1) look(gradient(inputs));
    if (mode == 2) look(Compile(gradient)(inputs));
    if (mode == 3) look(Jvp(gradient, inputs, inputs));
    for (Tensor& x : inputs) x = mode == 4 ? Stack({x, x}) : x;
    if (mode == 4) look(Vmap(f)(inputs));
  } catch (const json::exception&) {  // These three are the catalogue's, for options that no call could have.
  } catch (const std::invalid_argument&) {
  } catch (const std::out_of_range&) {
  }
}

std::vector<std::string> OpArgumentSeeds() {
  std::vector<std::string> seeds;
  for (size_t i = 0; i < Cases().size(); ++i) {
    seeds.push_back({static_cast<char>(i / 256), static_cast<char>(i), static_cast<char>(i % 5)});
    seeds.back().resize(24);
  }
  return seeds;
}

// The equation, a newline, and the choices of the shapes.
void FuzzEinsum(std::string_view input) {
  const std::string_view equation = input.substr(0, input.find('\n'));
  Choices choices(input.substr(std::min(equation.size() + 1, input.size())));
  std::vector<Tensor> operands;
  // Six small operands cannot make a product that takes long.
  for (int64_t left = std::min<int64_t>(std::ranges::count(equation, ',') + 1, 6); left > 0; --left) {
    Shape shape;
    for (int rank = choices.Below(kMaxRank + 1); rank > 0; --rank)
      shape.push_back(choices.Below(shape.Product() > 4 ? 2 : 4));
    operands.push_back(Ones(shape, static_cast<DType>(kNumDTypes - 1 - choices.Below(kNumDTypes))));
  }
  if (!Accepted(Einsum(equation, operands).status())) return;
  const auto sum = [&](const std::vector<Tensor>& x) { return Sum(Cast(Einsum(equation, x), DType::kF64)); };
  for (const Tensor& gradient : Grad(sum)(operands)) Accepted(gradient.status());
}

std::vector<std::string> EinsumSeeds() {
  return {"ij,jk->ik\n\2\2\3\1\2\3\2\1", "ii\n\2\3\3\1", "...i,...i->...\n\2\2\3\1\1\3\1",
          "a, b ,c->cab\n\1\2\1\1\3\1\1\1\1"};
}

}  // namespace spool
