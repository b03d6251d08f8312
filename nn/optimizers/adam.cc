#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/transaction.h>
#include <spool/nn/adam.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/network/update.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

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
  const absl::Span<const size_t> positions = change.positions;
  auto& [variables, values] = change.writes;
  variables.reserve(variables.size() + positions.size() * (kStateSize + 1));

  // One op takes each run of parameters that are on one device.
  struct Run {
    size_t first;
    size_t end;
    size_t num_variables;
  };
  internal::PooledVector<Run> runs;
  for (size_t first = 0, end = 0; first < positions.size(); first = end) {
    const size_t before = variables.size();
    const Device device = parameters()[positions[first]].device();
    for (; end < positions.size() && parameters()[positions[end]].device() == device; ++end) {
      const auto own = absl::MakeConstSpan(updated_state_).subspan(positions[end] * kStateSize, kStateSize);
      variables.insert(variables.end(), own.begin(), own.end());
    }
    for (size_t i = first; i < end; ++i) {
      if (master(positions[i]).defined()) variables.push_back(master(positions[i]));
    }
    runs.push_back({first, end, variables.size() - before});
  }

  internal::Transaction transaction(variables);
  size_t next = values.size();
  values.resize(variables.size());
  internal::PooledVector<size_t> shards;
  for (const auto& [first, end, num_variables] : runs) {
    OpCall update(ops::kAdamUpdate);
    for (size_t i = 0; i < num_variables; ++i) {
      const bool is_shard = sharded() && i % kStateSize == 0 && i / kStateSize < end - first;
      if (is_shard) shards.push_back(next + i);
      update.Add(is_shard ? OwnPart(variables[next + i]) : internal::ReadNow(variables[next + i]));
    }
    for (size_t i = first; i < end; ++i) update.Add(change.gradients[i]).Add(settings_[positions[i]]);
    const bool whole = runs.size() == 1 || change.proceed.rank() == 0;
    update.Add(change.learning_rate)
        .Add(whole ? Tensor(change.proceed)
                   : Slice(change.proceed, 0, static_cast<int64_t>(first), static_cast<int64_t>(end)));
    // Joining the shards may still fail.
    if (runs.size() == 1 && !sharded()) transaction.BeginLastOp();
    update.Set(attr::kBeta1, options_.beta1)
        .Set(attr::kBeta2, options_.beta2)
        .Set(attr::kEps, options_.eps)
        .Set(attr::kDecoupled, decoupled_)
        .Run(absl::MakeSpan(values).subspan(next, num_variables));
    next += num_variables;
  }
  JoinParts(change.writes, shards);
  return transaction.Commit(values);
}

}  // namespace spool::nn
