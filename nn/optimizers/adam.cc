#include <spool/abstract/placement.h>
#include <spool/abstract/state/transaction.h>
#include <spool/nn/adam.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/network/update.h>
#include <spool/ops/op_list.h>

#include <algorithm>
#include <cmath>

namespace spool::nn {

Adam::Adam(const char* name, bool decoupled, const ParameterGroups& groups, const AdamOptions& options,
           StepOptions step_options)
    : Optimizer(name, groups, options.learning_rate, options.weight_decay, std::move(step_options)),
      options_(options),
      decoupled_(decoupled) {
  const std::vector<Variable> means = NewState("exp_avg");
  const std::vector<Variable> mean_squares = NewState("exp_avg_sq");
  const std::vector<Variable> counts = NewCounts("step");
  CheckOption("beta1", options.beta1, 1);
  CheckOption("beta2", options.beta2, 1);
  CheckOption("eps", options.eps, INFINITY);
  for (size_t i = 0; i < parameters().size(); ++i) {
    const internal::TensorDeviceScope placed(parameters()[i].cell());
    updated_state_.insert(updated_state_.end(), {parameters()[i], means[i], mean_squares[i], counts[i]});
    settings_.push_back(Constant<double>({settings(i).learning_rate_scale, settings(i).weight_decay}));
  }
}

Tensor Adam::Update(const Change& change) {
  constexpr size_t kStateSize = internal::AdamInputs::kStateSize;
  const size_t count = change.positions.size();
  internal::PooledVector<Variable> unfrozen;
  for (size_t i = 0; i < count && count < parameters().size(); ++i) {
    const auto own = absl::MakeConstSpan(updated_state_).subspan(change.positions[i] * kStateSize, kStateSize);
    unfrozen.insert(unfrozen.end(), own.begin(), own.end());
  }
  const absl::Span<const Variable> state = unfrozen.empty() ? absl::MakeConstSpan(updated_state_) : unfrozen;

  internal::Transaction transaction(state);
  internal::TensorList next(state.size());
  // One op takes each run of parameters that are on one device.
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && state[end * kStateSize].device() == state[first * kStateSize].device()) ++end;
    OpCall update(ops::kAdamUpdate);
    for (size_t i = first * kStateSize; i < end * kStateSize; ++i) update.Add(internal::ReadNow(state[i]));
    for (size_t i = first; i < end; ++i) update.Add(change.gradients[i]).Add(settings_[change.positions[i]]);
    update.Add(change.learning_rate).Add(change.proceed.defined() ? change.proceed : Immediate(true, DType::kBool));
    if (end - first == count) transaction.BeginLastOp();
    update.Set(attr::kBeta1, options_.beta1)
        .Set(attr::kBeta2, options_.beta2)
        .Set(attr::kEps, options_.eps)
        .Set(attr::kDecoupled, decoupled_)
        .Run(absl::MakeSpan(next).subspan(first * kStateSize, (end - first) * kStateSize));
  }
  return transaction.Commit(next);
}

}  // namespace spool::nn
