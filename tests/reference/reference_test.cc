#include <cmath>
#include <fstream>

#include "tests/expect.h"
#include "tests/reference/catalogue.h"

namespace spool {
namespace {

using nlohmann::json;
using Tensors = std::vector<Tensor>;

double NumberOf(const json& entry) {
  if (entry.is_boolean()) return entry.get<bool>() ? 1 : 0;
  return entry.is_string() ? std::stod(entry.get<std::string>()) : entry.get<double>();
}

Tensor TensorOf(const json& tensor) {
  const Shape shape = tensor.at("shape").get<std::vector<int64_t>>();
  const DType dtype = DTypeNamed(tensor.at("dtype"));
  if (IsInteger(dtype)) return Cast(Constant(tensor.at("data").get<std::vector<int64_t>>(), shape), dtype);
  std::vector<double> values;
  for (const json& entry : tensor.at("data")) values.push_back(NumberOf(entry));
  return Cast(Constant(values, shape), dtype);
}

Tensors TensorsOf(const json& list) {
  Tensors tensors;
  for (const json& tensor : list) tensors.push_back(TensorOf(tensor));
  return tensors;
}

class Case {
 public:
  explicit Case(const json& fields) : fields_(fields), inputs_(TensorsOf(fields.at("inputs"))) {
    std::ranges::copy_if(inputs_, std::back_inserter(floating_), [](const Tensor& x) { return IsFloating(x.dtype()); });
  }

  void Check() const {
    const json& expression = fields_.at("expr");
    const auto whole = [&](const Tensors& inputs) { return Evaluate(expression, inputs); };
    Tensors pairs;
    for (const Tensor& input : inputs_) pairs.push_back(Stack({input, input}));
    if (fields_.value("error", false)) {
      EXPECT_TRUE(FailsWith(whole(inputs_), expression[0].get<std::string>()));
      EXPECT_TRUE(FailsWith(Vmap(whole)(pairs), expression[0].get<std::string>()));
      EXPECT_TRUE(FailsWith(Compile(whole)(inputs_), expression[0].get<std::string>()));
      return;
    }
    Expect("value", whole(inputs_));
    Expect("value", Compile(whole)(inputs_));
    Expect("value", Select(Vmap(whole)(pairs), 0, 1));

    const auto f = [&](const Tensors& varied) {
      Tensors inputs = inputs_;
      auto next = varied.begin();
      for (Tensor& input : inputs) input = IsFloating(input.dtype()) ? *next++ : input;
      return whole(inputs);
    };
    const auto gradient = [&](const Tensors& at) { return Vjp(f, at).pullback(TensorOf(fields_.at("cotangent"))); };
    if (fields_.contains("grads")) {
      Expect("grads", gradient(floating_));
      Expect("grads", Compile(gradient)(floating_));
    }
    if (fields_.contains("jvp")) Expect("jvp", Jvp(f, floating_, TensorsOf(fields_.at("tangents"))).tangent);
    if (fields_.contains("hvp")) {
      Expect("hvp", Jvp(gradient, floating_, TensorsOf(fields_.at("tangents"))).tangent);
      Expect("hvp", Vjp(gradient, floating_).pullback(TensorsOf(fields_.at("tangents"))));
    }
  }

 private:
  void Expect(const char* field, const Tensor& got) const {
    if (fields_.contains(field)) Compare(field, got, fields_.at(field));
  }
  void Expect(const char* field, const Tensors& got) const {
    ASSERT_EQ(got.size(), fields_.at(field).size());
    for (size_t i = 0; i < got.size(); ++i) Compare(field, got[i], fields_.at(field)[i]);
  }

  void Compare(const char* field, const Tensor& got, const json& want) const {
    ASSERT_TRUE(Succeeds(got.status())) << field;
    ASSERT_EQ(got.spec(), (TensorSpec{DTypeNamed(want.at("dtype")), want.at("shape").get<std::vector<int64_t>>()}))
        << field;
    const std::vector<double> values = Values(got);
    for (size_t i = 0; i < values.size(); ++i) {
      if (want.at("data")[i].is_null()) continue;
      const double expected = NumberOf(want.at("data")[i]);
      const double allowed = fields_.at("atol").get<double>() + fields_.at("rtol").get<double>() * std::abs(expected);
      const bool same = values[i] == expected || (std::isnan(values[i]) && std::isnan(expected));
      ASSERT_TRUE(same || (std::isfinite(expected) && std::abs(values[i] - expected) <= allowed))
          << field << " has " << values[i] << " for " << expected << " at element " << i;
    }
  }

  const json& fields_;
  Tensors inputs_;
  Tensors floating_;
};

// Gives the number of cases that ran.
int CheckCases(const std::string& name) {
  std::ifstream file(SPOOL_SOURCE_DIR "/tests/reference/" + name);
  int count = 0;
  for (std::string line; std::getline(file, line);) {
    const json fields = json::parse(line);
    if (!InCatalogue(fields.at("expr"))) continue;
    SCOPED_TRACE(fields.at("name").get<std::string>());
    Case(fields).Check();
    ++count;
  }
  return count;
}

TEST(ReferenceTest, OpsMatchPyTorch) { EXPECT_EQ(CheckCases("reference.jsonl"), 423); }

TEST(ReferenceTest, OpsAreRightAtTheEdges) { EXPECT_EQ(CheckCases("edge.jsonl"), 35); }

}  // namespace
}  // namespace spool
