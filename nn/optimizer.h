// Optimizer: what SGD, Adam and their kin have in common.
#pragma once

#include <spool/abstract/error.h>
#include <spool/abstract/strided_handle.h>
#include <spool/abstract/variable.h>
#include <spool/tape/grad.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <vector>

namespace spool::nn {

// A step that fails leaves the parameters and the optimizer's state as they were. An optimizer that was given bad
// options or parameters holds the error, and every step returns it.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // Differentiates `loss`, which takes no arguments and reads the parameters, and takes one step. Gives what `loss`
  // returned: one number, or WithAux{that, anything else}. If the step fails, that number carries the error.
  template <class Loss>
  auto Minimize(const Loss& loss) {
    auto both = internal::DifferentiateVariables("Minimize", {}, parameters_, loss);
    StepFrom(internal::ValueOf(both.value), both.gradient);
    return std::move(both.value);
  }

  // Takes one step, with a gradient for each parameter.
  absl::Status Step(absl::Span<const Tensor> gradients) { return TryStep("Step", gradients).status(); }

  absl::Status SetLearningRate(double rate);
  // f64[].
  const Variable& learning_rate() const { return learning_rate_; }
  const std::vector<Variable>& parameters() const { return parameters_; }
  absl::Status status() const { return error_.defined() ? error_.status() : absl::OkStatus(); }

 protected:
  // `name` has static storage.
  Optimizer(const char* name, std::vector<Variable> parameters, double learning_rate);
  Optimizer(const Optimizer&) = default;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(const Optimizer&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  // For constructors: refuses an option outside [0, limit).
  void CheckOption(const char* option, double value, double limit);
  void Refuse(const char* why);
  // A variable of zeros for each parameter, in the dtype that its arithmetic is done in.
  std::vector<Variable> NewState() const;
  // A variable of f64[] or i64[], on the device of the parameters.
  Variable NewScalar(Number value) const;

 private:
  // Gets gradients that fit the parameters. Must write everything with one op, and give that op's result.
  virtual Tensor Update(absl::Span<const Tensor> gradients) = 0;

  Tensor TryStep(const char* function, absl::Span<const Tensor> gradients);
  void StepFrom(Tensor& loss, absl::Span<const Tensor> gradients);

  const char* name_;
  std::vector<Variable> parameters_;
  Variable learning_rate_;
  Tensor error_;
};

}  // namespace spool::nn
