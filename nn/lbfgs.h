// L-BFGS (Liu and Nocedal, 1989) with a strong Wolfe line search, for a loss that is the same on every call.
#pragma once

#include <spool/nn/module.h>
#include <spool/tape/grad.h>

#include <absl/functional/function_ref.h>

#include <vector>

namespace spool::nn {

struct LbfgsOptions {
  // The step that each line search tries first.
  double learning_rate = 1;
  // The most iterations in one call. Each evaluates the loss about once, and each call once more.
  int64_t iterations = 20;
  // How many earlier iterations the curvature is estimated from.
  int64_t history = 100;
  // A call ends early if no element of the gradient is larger than the first, or if the loss or the parameters change
  // by less than the second. If the first gradient of all is smaller than 1, those for the gradient and the loss shrink
  // with it, so that a small loss is minimised as a large one is.
  double gradient_tolerance = 1e-7;
  double change_tolerance = 1e-9;
};

// It reads values, so it cannot be traced: compile the loss and its gradient instead, and pass that to Step. It
// computes in f64, and leaves frozen parameters alone. A call that fails leaves everything as it was.
class Lbfgs {
 public:
  // The loss, and a gradient for each parameter.
  using Evaluation = ValueAndGradient<Tensor, std::vector<Tensor>>;

  // If the parameters or options are bad, every step returns the error.
  explicit Lbfgs(std::vector<Variable> parameters, const LbfgsOptions& options = {});

  // `loss` takes no arguments and reads the parameters. Gives its value where the call ends, as f64[].
  template <class Loss>
  Tensor Minimize(const Loss& loss) {
    return Step(ValueAndGrad(std::cref(loss), parameters_, {.unconnected = Unconnected::kUndefined}));
  }
  // The same for a function that gives the loss and a gradient for each parameter, as ValueAndGrad does. An
  // undefined gradient counts as zeros.
  Tensor Step(absl::FunctionRef<Evaluation()> evaluate);

  // The parameters that it was made with.
  const std::vector<Variable>& parameters() const { return parameters_; }
  // i64[]: those of all the calls so far.
  const Variable& iterations() const { return iterations_; }
  // The error of its parameters or options, if any.
  absl::Status status() const { return error_.defined() ? error_.status() : absl::OkStatus(); }

  // Names all of the state, as buffers, for a checkpoint.
  void Visit(Visitor& visit);

 private:
  class Run;

  // A vector over all the parameters, as a flat f64 piece for each.
  using Pieces = std::vector<Variable>;
  Pieces NewPieces() const;

  std::vector<Variable> parameters_;
  LbfgsOptions options_;
  Tensor error_;
  Variable iterations_;
  // The largest element of the first gradient that was not all zeros.
  Variable first_gradient_;
  // The last iteration's step, and the gradient that it started from.
  Pieces last_step_;
  Pieces last_gradient_;
  // Earlier steps and the changes of the gradient over them, oldest first. The first `remembered_` are in use.
  std::vector<Pieces> steps_;
  std::vector<Pieces> changes_;
  Variable remembered_;
};

}  // namespace spool::nn
