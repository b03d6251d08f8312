// Stochastic gradient descent.
#pragma once

#include <spool/nn/optimizer.h>

#include <vector>

namespace spool::nn {

struct SgdOptions {
  // The size of a step.
  double learning_rate = 1e-3;
  // The share of the last step's direction that is kept.
  double momentum = 0;
  // Look ahead along the velocity. It needs a momentum.
  bool nesterov = false;
  // Adds this multiple of each parameter to its gradient.
  double weight_decay = 0;
};

// Stochastic gradient descent, with or without momentum.
class Sgd final : public Optimizer {
 public:
  // Only momentum takes any state.
  explicit Sgd(const ParameterGroups& parameters, const SgdOptions& options = {}, StepOptions step_options = {});

 private:
  Tensor Update(const Change& change) override;

  SgdOptions options_;
  // Empty without a momentum.
  std::vector<Variable> velocities_;
};

}  // namespace spool::nn
