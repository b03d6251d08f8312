#include <spool/abstract/placement.h>
#include <spool/nn/adam.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/op_list.h>

#include <cmath>

namespace spool::nn {

Adam::Adam(const char* name, bool decoupled, const ParameterGroups& groups, const AdamOptions& options,
           StepOptions step_options)
    : Optimizer(name, groups, options.learning_rate, options.weight_decay, std::move(step_options)),
      options_(options),
      decoupled_(decoupled),
      means_(NewState("exp_avg")),
      mean_squares_(NewState("exp_avg_sq")),
      counts_(NewCounts("step")) {
  CheckOption("beta1", options.beta1, 1);
  CheckOption("beta2", options.beta2, 1);
  CheckOption("eps", options.eps, INFINITY);
  for (size_t i = 0; i < parameters().size(); ++i) {
    const internal::TensorDeviceScope placed(parameters()[i].cell());
    settings_.push_back(Constant<double>({settings(i).learning_rate_scale, settings(i).weight_decay}));
  }
}

Tensor Adam::Update(const Change& change) {
  OpCall update(ops::kAdamUpdate, change.learning_rate,
                change.proceed.defined() ? change.proceed : Immediate(true, DType::kBool));
  for (size_t i = 0; i < change.positions.size(); ++i) {
    const size_t at = change.positions[i];
    update.Add(parameters()[at].cell()).Add(means_[at].cell()).Add(mean_squares_[at].cell()).Add(counts_[at].cell());
    update.Add(change.gradients[i]).Add(settings_[at]);
  }
  return update.Set(attr::kBeta1, options_.beta1)
      .Set(attr::kBeta2, options_.beta2)
      .Set(attr::kEps, options_.eps)
      .Set(attr::kDecoupled, decoupled_)
      .Run();
}

}  // namespace spool::nn
