// Adam (Kingma and Ba, 2015).
#pragma once

#include <spool/nn/optimizer.h>

#include <vector>

namespace spool::nn {

struct AdamOptions {
  double learning_rate = 1e-3;
  // How slowly the running means of the gradient, and of its square, forget.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  // Adds this multiple of each parameter to its gradient.
  double weight_decay = 0;
};

// A step is one pass over each parameter, in place unless a tensor that was read from it is still held.
class Adam final : public Optimizer {
 public:
  explicit Adam(std::vector<Variable> parameters, const AdamOptions& options = {});

 private:
  Tensor Update(absl::Span<const Tensor> gradients) override;

  AdamOptions options_;
  Variable steps_;
  std::vector<Variable> means_;
  std::vector<Variable> mean_squares_;
};

}  // namespace spool::nn
