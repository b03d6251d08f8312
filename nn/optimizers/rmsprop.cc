#include <spool/nn/rmsprop.h>
#include <spool/ops/math.h>

#include <cmath>

namespace spool::nn {

RmsProp::RmsProp(const ParameterGroups& parameters, const RmsPropOptions& options, StepOptions step_options)
    : Optimizer("nn::RmsProp", parameters, options.learning_rate, options.weight_decay, std::move(step_options)),
      options_(options),
      mean_squares_(NewState("square_avg")) {
  CheckOption("alpha", options.alpha, 1);
  CheckOption("eps", options.eps, INFINITY);
  CheckOption("momentum", options.momentum, INFINITY);
  if (options.centered) means_ = NewState("grad_avg");
  if (options.momentum != 0) velocities_ = NewState("momentum_buffer");
}

Tensor RmsProp::Update(const Change& change) {
  return Descend(change, [this](size_t i, const Tensor& gradient, Keep keep) {
    const auto follow = [&](const Variable& running, const Tensor& latest) {
      Tensor next = options_.alpha * running + (1 - options_.alpha) * latest;
      keep(running, next);
      return next;
    };
    Tensor spread = follow(mean_squares_[i], Square(gradient));
    // Under a steady gradient, rounding can take the difference below zero.
    if (options_.centered) spread = Maximum(spread - Square(follow(means_[i], gradient)), 0);
    Tensor direction = gradient / (Sqrt(spread) + options_.eps);
    if (options_.momentum != 0) keep(velocities_[i], direction += options_.momentum * velocities_[i]);
    return direction;
  });
}

}  // namespace spool::nn
