#include <spool/abstract/execution/public_call.h>
#include <spool/nn/averaged.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>

namespace spool::internal {

Variable NewAverageCount(nn::ModuleRef average) {
  PublicCall call("nn::Averaged");
  for (const Variable& parameter : nn::Parameters(average)) call.Require(parameter.cell());
  return Variable(Zeros({}, DType::kI64));
}

absl::Status UpdateAverage(nn::ModuleRef average, nn::ModuleRef model, const Variable& count,
                           const nn::AveragedOptions& options) {
  PublicCall call("nn::Averaged");
  const double decay = options.decay.value_or(0);
  if (!(decay >= 0 && decay <= 1)) return call.Refuse("the decay must be from 0 to 1, but it is ", decay).status();
  const Tensor earlier = Cast(count, DType::kF64);
  const Tensor share = options.decay.has_value() ? FullLike(earlier, 1 - decay) : 1 / (earlier + 1);

  std::vector<Variable> variables = nn::Parameters(average);
  const size_t parameters = variables.size();
  std::vector<Tensor> values;
  for (const Variable& parameter : nn::Parameters(model)) values.push_back(parameter);
  average.Walk({.on_buffer = [&](const std::string&, const Variable& buffer) { variables.push_back(buffer); }});
  model.Walk({.on_buffer = [&](const std::string&, const Variable& buffer) { values.push_back(buffer); }});
  if (values.size() != variables.size()) return call.Refuse("the model has other parts than the average").status();
  for (size_t i = 0; i < parameters; ++i) {
    const DType wide = Widened(variables[i].dtype());
    const Tensor mean = Cast(variables[i], wide);
    const Tensor moved = mean + Cast(share, wide) * (Cast(values[i], wide) - mean);
    values[i] = Where(earlier == 0, values[i], Cast(moved, variables[i].dtype()));
  }
  variables.push_back(count);
  values.push_back(count + 1);
  return AssignAll(variables, values);
}

}  // namespace spool::internal
