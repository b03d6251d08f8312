// Stochastic gradient descent.
#pragma once

#include <spool/nn/optimizer.h>

#include <vector>

namespace spool::nn {

struct SgdOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  // Look ahead along the velocity. It needs a momentum.
  bool nesterov = false;
  // Adds this multiple of each parameter to its gradient.
  double weight_decay = 0;
};

class Sgd final : public Optimizer {
 public:
  explicit Sgd(const ParameterGroups& parameters, const SgdOptions& options = {}, StepOptions step_options = {});

 private:
  Tensor Update(const Change& change) override;

  SgdOptions options_;
  // Empty without a momentum.
  std::vector<Variable> velocities_;
};

}  // namespace spool::nn
