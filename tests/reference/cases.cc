#include "tests/reference/cases.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <cmath>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <stdexcept>

#include "tests/reference/catalogue.h"

namespace spool {
namespace {

using nlohmann::json;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

template <class... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  throw std::runtime_error(absl::StrCat(parts...));
}

TensorSpec SpecOf(const json& tensor) {
  return {DTypeNamed(tensor.at("dtype")), tensor.at("shape").get<std::vector<int64_t>>()};
}

Tensor TensorOf(const json& tensor, Device device) {
  const DeviceScope there(device);
  const auto [dtype, shape] = SpecOf(tensor);
  if (IsInteger(dtype)) return Cast(Constant(tensor.at("data").get<std::vector<int64_t>>(), shape), dtype);
  std::vector<double> values;
  for (const json& entry : tensor.at("data")) values.push_back(RealOf(entry));
  if (IsComplex(dtype)) return Cast(ViewAsComplex(Constant(values, shape.Then(2))), dtype);
  return Cast(Constant(values, shape), dtype);
}

Tensors TensorsOf(const json& list, Device device) {
  Tensors tensors;
  for (const json& tensor : list) tensors.push_back(TensorOf(tensor, device));
  return tensors;
}

bool NamesAnOp(const std::string& message, const json& expression) {
  if (!expression.is_array()) return false;
  return message.starts_with(expression.at(0).get<std::string>() + ":") ||
         std::any_of(expression.begin() + 1, expression.end(),
                     [&](const json& part) { return NamesAnOp(message, part); });
}

// The results of `f`, by the way that it was run.
std::map<std::string, Tensors> InEveryWay(const Function& f, const Tensors& inputs) {
  std::map<std::string, Tensors> results = {{"eager", f(inputs)}, {"compiled", Compile(f)(inputs)}};
  // The last input only gives Vmap a size, in case there is no other.
  Tensors pairs;
  for (const Tensor& input : inputs) pairs.push_back(Stack({input, input}));
  pairs.push_back(Zeros(2));
  for (const Tensor& both : Vmap([&](const Tensors& x) { return f({x.begin(), x.end() - 1}); })(pairs)) {
    results["first of a batch"].push_back(Select(both, 0, 0));
    results["second of a batch"].push_back(Select(both, 0, 1));
  }
  // A failure ends the case, and would leave the other errors to be reported on stderr.
  ForEachTensor(results, [](const Tensor& result) { result.status().IgnoreError(); });
  return results;
}

class Case {
 public:
  Case(const json& fields, Device device)
      : fields_(fields), device_(device), inputs_(TensorsOf(fields.at("inputs"), device)) {}

  // Throws at the first failure.
  void Check() const {
    const DeviceScope for_want_of_inputs(inputs_.empty() ? device_ : Device());
    const auto value = [&](const Tensors& x) { return Tensors{Evaluate(fields_.at("expr"), x)}; };
    if (fields_.value("error", false)) return ExpectError(value);
    if (!fields_.contains("value") && !fields_.contains("grads") && !fields_.contains("jvp") &&
        !fields_.contains("hvp")) {
      Fail("the case expects nothing");
    }
    const auto tangents = [&] { return TensorsOf(fields_.at("tangents"), device_); };
    Expect("value", "value", value);
    Expect("grads", "grads", [&](const Tensors& x) { return Gradient(x)(Floating(x)); });
    Expect("jvp", "jvp", [&](const Tensors& x) { return Tensors{Jvp(Value(x), Floating(x), tangents()).tangent}; });
    Expect("hvp", "hvp, forward over reverse",
           [&](const Tensors& x) { return Jvp(Gradient(x), Floating(x), tangents()).tangent; });
    Expect("hvp", "hvp, reverse over reverse",
           [&](const Tensors& x) { return Vjp(Gradient(x), Floating(x)).pullback(tangents()); });
  }

 private:
  static Tensors Floating(Tensors inputs) {
    std::erase_if(inputs, [](const Tensor& input) { return !IsDifferentiable(input.dtype()); });
    return inputs;
  }

  // These two are functions of the floating inputs, with the others taken from `inputs`.
  std::function<Tensor(const Tensors&)> Value(const Tensors& inputs) const {
    return [this, inputs](const Tensors& floating) {
      Tensors all = inputs;
      auto next = floating.begin();
      for (Tensor& input : all) input = IsDifferentiable(input.dtype()) ? *next++ : input;
      return Evaluate(fields_.at("expr"), all);
    };
  }
  Function Gradient(const Tensors& inputs) const {
    return [this, inputs](const Tensors& at) {
      return Vjp(Value(inputs), at).pullback(TensorOf(fields_.at("cotangent"), device_));
    };
  }

  void ExpectError(const Function& f) const {
    for (const auto& [way, results] : InEveryWay(f, inputs_)) {
      if (results[0].ok()) Fail(way, ": got ", ToString(results[0].spec()), " in place of an error");
      const std::string message(results[0].status().message());
      if (!NamesAnOp(message, fields_.at("expr"))) Fail(way, ": the error does not name the op: ", message);
    }
  }

  void Expect(const char* field, const char* title, const Function& f) const {
    if (!fields_.contains(field)) return;
    const json want = fields_[field].is_array() ? fields_[field] : json::array({fields_[field]});
    for (const auto& [way, got] : InEveryWay(f, inputs_)) {
      if (got.size() != want.size()) Fail(title, ", ", way, ": got ", got.size(), " tensors, not ", want.size());
      for (size_t i = 0; i < got.size(); ++i) {
        if (!want[i].is_null()) Compare(absl::StrCat(title, ", ", way, ", tensor ", i, ": "), got[i], want[i]);
      }
    }
  }

  void Compare(const std::string& where, const Tensor& got, const json& want) const {
    if (!got.ok()) Fail(where, got.status().message());
    if (got.spec() != SpecOf(want)) Fail(where, "got ", ToString(got.spec()), ", not ", ToString(SpecOf(want)));
    if (got.device() && got.device() != device_) Fail(where, "it is on ", std::string(got.device().name()));
    const json& data = want.at("data");
    const Tensor numbers = IsComplex(got.dtype()) ? ViewAsReal(got) : got;
    if (std::ssize(data) != numbers.size())
      Fail(where, "the case has ", data.size(), " entries for ", ToString(got.spec()));
    const std::vector<double> reals = numbers.ToVector<double>().value();
    const std::vector<int64_t> integers = numbers.ToVector<int64_t>().value();
    for (size_t i = 0; i < data.size(); ++i) {
      if (data[i].is_null()) continue;
      const double expected = RealOf(data[i]);
      if (reals[i] != reals[i] && expected != expected) continue;
      double error = reals[i] == expected ? 0 : std::abs(reals[i] - expected);
      // f64 cannot tell large integers apart.
      if (got.dtype() == DType::kI64 && data[i].is_number_integer() && data[i] != integers[i])
        error = std::max(error, 1.0);
      const double allowed = fields_.value("atol", 0.0) + fields_.value("rtol", 0.0) * std::abs(expected);
      if (error <= (std::isfinite(expected) ? allowed : 0)) continue;
      Fail(where, absl::StrFormat("element %d is %.17g, not %.17g", i, reals[i], expected));
    }
  }

  const json& fields_;
  Device device_;
  Tensors inputs_;
};

// Python writes these options as bare words, which JSON does not have.
json Parse(const std::string& line) {
  json fields = json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!fields.is_discarded()) return fields;
  return json::parse(
      absl::StrReplaceAll(line, {{"-Infinity", R"("-inf")"}, {"Infinity", R"("inf")"}, {"NaN", R"("nan")"}}));
}

}  // namespace

int RunCases(const std::vector<std::string>& paths, Device device) {
  int passed = 0;
  int failed = 0;
  for (const std::string& path : paths) {
    std::ifstream file(path);
    int number = 0;
    for (std::string line; std::getline(file, line);) {
      std::string place = absl::StrCat(path, ":", ++number, ": ");
      if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
      try {
        const json fields = Parse(line);
        if (fields.contains("name")) place += fields["name"].dump() + ": ";
        Case(fields, device).Check();
        ++passed;
      } catch (const std::exception& failure) {
        std::cout << place << failure.what() << std::endl;
        ++failed;
      }
    }
    if (!file.eof()) {
      std::cout << path << ": cannot be read\n";
      ++failed;
    }
  }
  std::cout << passed << " passed, " << failed << " failed\n";
  return failed == 0 ? 0 : 1;
}

}  // namespace spool
