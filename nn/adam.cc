#include <spool/abstract/op_call.h>
#include <spool/nn/adam.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/op_list.h>

#include <cmath>

namespace spool::nn {

Adam::Adam(std::vector<Variable> parameters, const AdamOptions& options)
    : Optimizer("nn::Adam", std::move(parameters), options.learning_rate),
      options_(options),
      steps_(NewScalar(0)),
      means_(NewState()),
      mean_squares_(NewState()) {
  CheckOption("beta1", options.beta1, 1);
  CheckOption("beta2", options.beta2, 1);
  CheckOption("eps", options.eps, INFINITY);
  CheckOption("weight_decay", options.weight_decay, INFINITY);
}

Tensor Adam::Update(absl::Span<const Tensor> gradients) {
  OpCall update(ops::kAdamUpdate, learning_rate().Read(), steps_.cell());
  for (size_t i = 0; i < gradients.size(); ++i) {
    update.Add(parameters()[i].cell()).Add(means_[i].cell()).Add(mean_squares_[i].cell()).Add(gradients[i]);
  }
  return update.Set(attr::kBeta1, options_.beta1)
      .Set(attr::kBeta2, options_.beta2)
      .Set(attr::kEps, options_.eps)
      .Set(attr::kWeightDecay, options_.weight_decay)
      .Run();
}

}  // namespace spool::nn
