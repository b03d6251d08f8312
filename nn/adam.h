// Adam (Kingma and Ba, 2015), and AdamW (Loshchilov and Hutter, 2019).
#pragma once

#include <spool/nn/optimizer.h>

#include <vector>

namespace spool::nn {

struct AdamOptions {
  // The size of a step.
  double learning_rate = 1e-3;
  // How slowly the running means of the gradient, and of its square, forget.
  double beta1 = 0.9;
  double beta2 = 0.999;
  // Added to the root of the mean square, by which the step is divided.
  double eps = 1e-8;
  // Adds this multiple of each parameter to its gradient.
  double weight_decay = 0;
};

// A step is one pass over each parameter, in place unless a tensor that was read from it is still held.
class Adam : public Optimizer {
 public:
  // The state lies on the devices of the parameters.
  explicit Adam(const ParameterGroups& parameters, const AdamOptions& options = {}, StepOptions step_options = {})
      : Adam("nn::Adam", /*decoupled=*/false, parameters, options, std::move(step_options)) {}

 protected:
  // AdamW calls this constructor.
  Adam(const char* name, bool decoupled, const ParameterGroups& groups, const AdamOptions& options,
       StepOptions step_options);

 private:
  Tensor Update(const Change& change) final;

  AdamOptions options_;
  bool decoupled_;
  // For each parameter in turn: itself, its two moments, and its count of steps, which is lower if it was frozen or not
  // reached for a while.
  std::vector<Variable> updated_state_;
  std::vector<Tensor> settings_;
};

struct AdamWOptions {
  // These four are as in AdamOptions.
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  // Each step takes this share of a parameter away, times the learning rate.
  double weight_decay = 1e-2;
};

// Adam, with a weight decay that does not pass through the moments.
class AdamW final : public Adam {
 public:
  // The state lies on the devices of the parameters.
  explicit AdamW(const ParameterGroups& parameters, const AdamWOptions& options = {}, StepOptions step_options = {})
      : Adam("nn::AdamW", /*decoupled=*/true, parameters,
             {options.learning_rate, options.beta1, options.beta2, options.eps, options.weight_decay},
             std::move(step_options)) {}
};

}  // namespace spool::nn
