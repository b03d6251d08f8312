#include <spool/abstract/op_call.h>
#include <spool/nn/sgd.h>
#include <spool/ops/cast.h>
#include <spool/ops/math.h>

#include <cmath>

namespace spool::nn {

Sgd::Sgd(std::vector<Variable> parameters, const SgdOptions& options)
    : Optimizer("nn::Sgd", std::move(parameters), options.learning_rate), options_(options) {
  CheckOption("momentum", options.momentum, INFINITY);
  CheckOption("weight_decay", options.weight_decay, INFINITY);
  if (options.nesterov && options.momentum == 0) Refuse("nesterov needs a momentum");
  if (options.momentum != 0) velocities_ = NewState();
}

Tensor Sgd::Update(absl::Span<const Tensor> gradients) {
  const Tensor rate = learning_rate().Read();
  OpCall assign(ops::kAssignVariables);
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Variable& parameter = parameters()[i];
    const DType wide = Widened(parameter.dtype());
    const Tensor value = Cast(parameter, wide);
    Tensor direction = Cast(gradients[i], wide);
    if (options_.weight_decay != 0) direction += options_.weight_decay * value;
    if (options_.momentum != 0) {
      Tensor velocity = options_.momentum * velocities_[i] + direction;
      direction = options_.nesterov ? direction + options_.momentum * velocity : velocity;
      assign.Add(velocities_[i].cell()).Add(std::move(velocity));
    }
    assign.Add(parameter.cell()).Add(Cast(value - Cast(rate, wide) * std::move(direction), parameter.dtype()));
  }
  return assign.Run();
}

}  // namespace spool::nn
