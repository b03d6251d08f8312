// Pairs variables with the named tensors that they are to get.
#pragma once

#include <spool/nn/weights.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace spool::internal {

// A tensor that has yet to be read.
struct Source {
  // Or why it cannot be.
  absl::StatusOr<TensorSpec> spec;
  // It has shown any error to the handler.
  std::function<absl::StatusOr<Tensor>()> read;
};
using Sources = std::map<std::string, Source>;

Sources SourcesOf(const TensorFile& file, bool map = false);

// By the cell of each 8-bit weight.
using ScalesOfWeights = std::map<const AbstractTensorHandle*, Variable>;

// Whether a tensor of `spec` can be loaded into a variable of `wanted`.
bool Fits(const TensorSpec& spec, const TensorSpec& wanted);

// Each variable comes once, and its value has its dtype and device.
struct Assignments {
  std::vector<Variable> variables;
  std::vector<Tensor> values;
  nn::LoadReport report;
};

// As LoadStateDict, but it assigns nothing. Errors have `subject`, and call what holds the variables `holder`.
absl::StatusOr<Assignments> ReadAssignments(const std::string& subject, const char* holder,
                                            const std::vector<nn::NamedVariable>& variables, const Sources& sources,
                                            const nn::LoadOptions& options, const ScalesOfWeights& scales = {});

}  // namespace spool::internal
