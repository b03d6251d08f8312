// RMSprop (Tieleman and Hinton, 2012).
#pragma once

#include <spool/nn/optimizer.h>

#include <vector>

namespace spool::nn {

struct RmsPropOptions {
  // The size of a step.
  double learning_rate = 1e-2;
  // How slowly the running mean of the gradient's square forgets.
  double alpha = 0.99;
  // Added to the root of that mean, by which the step is divided.
  double eps = 1e-8;
  // Adds this multiple of each parameter to its gradient.
  double weight_decay = 0;
  // The share of the last step's direction that is kept.
  double momentum = 0;
  // Divide by the gradient's deviation, in place of its root mean square.
  bool centered = false;
};

// Divides each gradient by the root of the running mean of its square.
class RmsProp final : public Optimizer {
 public:
  // The state lies on the devices of the parameters.
  explicit RmsProp(const ParameterGroups& parameters, const RmsPropOptions& options = {},
                   StepOptions step_options = {});

 private:
  Tensor Update(const Change& change) override;

  RmsPropOptions options_;
  std::vector<Variable> mean_squares_;
  // Each is empty without its option.
  std::vector<Variable> means_;
  std::vector<Variable> velocities_;
};

}  // namespace spool::nn
