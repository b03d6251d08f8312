#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/nn/module.h>
#include <spool/nn/optimizers/statistics_log.h>

#include <algorithm>

namespace spool::internal {

StatisticsLog::~StatisticsLog() {
  ambient.statistics_log = outer_;
  if (entries_.empty()) return;
  // An error handler may throw, so errors stay in the status, where only a device that has failed can put one.
  const OperationPtr restore = context_.CreateOperation();
  restore->Reset(ops::kAssignVariables);
  for (const auto& [variable, before] : entries_) {
    restore->AddInput(variable.cell());
    restore->AddInput(before);
  }
  Tensor done;
  restore->Execute({&done, 1}).IgnoreError();
}

void StatisticsLog::Note(const Variable& variable) {
  for (StatisticsLog* log = ambient.statistics_log; log != nullptr; log = log->outer_) {
    if (std::ranges::any_of(log->entries_, [&](const Entry& entry) { return entry.variable.SharesCellWith(variable); }))
      return;
    // The caller may be in the trace of a Cond or a Checkpoint, which its tensors cannot leave.
    const ContextScope there(log->context_);
    Tensor before = variable.Read();
    if (CarriesError(before)) return before.status().IgnoreError();
    log->entries_.push_back({variable, std::move(before)});
  }
}

}  // namespace spool::internal

spool::Tensor spool::nn::AssignStatistics(absl::Span<const Variable> variables, absl::Span<const Tensor> values) {
  internal::PublicCall call("nn::AssignStatistics");
  if (variables.size() != values.size())
    return call.Refuse("got ", values.size(), " values for ", variables.size(), " variables");
  OpCall assign(ops::kAssignVariables);
  for (size_t i = 0; i < values.size(); ++i) {
    internal::StatisticsLog::Note(variables[i]);
    assign.Add(variables[i].cell()).Add(values[i]);
  }
  return assign.Run();
}
