// What tests/pytorch/record_nn.py recorded.
#pragma once

#include "tests/expect.h"

namespace spool {

// The tensors whose names start with `prefix`, without it.
inline TensorMap Recorded(const std::string& prefix) {
  static const TensorMap all = LoadTensors(SPOOL_SOURCE_DIR "/tests/pytorch/nn.safetensors").value();
  TensorMap found;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

// Holds the outputs of `f` on a case's inputs, and their gradients for those and for `parameters`, against PyTorch's.
inline void ExpectRecordedResults(const std::string& name,
                                  const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& f,
                                  const std::vector<nn::NamedVariable>& parameters = {}, double tolerance = 1e-12) {
  SCOPED_TRACE(name);
  std::map<std::string, Variable> sources;
  std::vector<Variable> inputs;
  for (const auto& [number, x] : Recorded(name + "/x")) sources["x" + number] = inputs.emplace_back(x);
  for (const auto& [key, variable] : parameters) sources[key] = variable;
  const TensorMap gradients = Recorded(name + "/gradient.");
  std::vector<Variable> watched;
  for (const auto& [key, gradient] : gradients) watched.push_back(sources.at(key));

  const auto [got, outputs] = Grad(
      [&] {
        const std::vector<Tensor> results = f({inputs.begin(), inputs.end()});
        Tensor loss = Scalar(0.0);
        for (const Tensor& y : results) loss += Sum(Flatten(y) * Cos(Arange(y.size(), DType::kF64)));
        return WithAux{loss, results};
      },
      watched)();
  const auto values_of = [](const TensorMap& tensors) {
    std::vector<Tensor> values;
    for (const auto& [key, tensor] : tensors) values.push_back(tensor);
    return values;
  };
  ASSERT_FALSE(got.empty());
  EXPECT_TRUE(AllMatch(outputs, values_of(Recorded(name + "/y")), tolerance));
  EXPECT_TRUE(AllMatch(got, values_of(gradients), tolerance));
}

}  // namespace spool
