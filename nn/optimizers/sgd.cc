#include <spool/nn/sgd.h>
#include <spool/ops/math.h>

#include <cmath>

namespace spool::nn {

Sgd::Sgd(const ParameterGroups& parameters, const SgdOptions& options, StepOptions step_options)
    : Optimizer("nn::Sgd", parameters, options.learning_rate, options.weight_decay, std::move(step_options)),
      options_(options) {
  CheckOption("momentum", options.momentum, INFINITY);
  if (options.nesterov && options.momentum == 0) Refuse("nesterov needs a momentum");
  if (options.momentum != 0) velocities_ = NewState("momentum_buffer");
}

Tensor Sgd::Update(const Change& change) {
  return Descend(change, [this](size_t i, Tensor gradient, Keep keep) {
    if (options_.momentum == 0) return gradient;
    const Tensor velocity = options_.momentum * velocities_[i] + gradient;
    keep(velocities_[i], velocity);
    return options_.nesterov ? gradient + options_.momentum * velocity : velocity;
  });
}

}  // namespace spool::nn
