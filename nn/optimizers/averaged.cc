#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/nn/averaged.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/network/master.h>

namespace spool::internal {

Variable NewAverageCount(nn::ModuleRef average) {
  PublicCall call("nn::Averaged");
  for (const Variable& parameter : nn::Parameters(average)) call.Require(parameter.cell());
  return Variable(Zeros({}, DType::kI64));
}

std::vector<Variable> NewAverageMasters(nn::ModuleRef average) {
  std::vector<Variable> masters;
  for (const Variable& parameter : nn::Parameters(average)) {
    const TensorDeviceScope placed(parameter.cell());
    masters.push_back(IsHalf(parameter.dtype()) ? Variable(Zeros(parameter.shape())) : Variable());
  }
  return masters;
}

void VisitAverageMasters(nn::Visitor& visit, nn::ModuleRef average, std::vector<Variable>& masters) {
  const std::vector<Variable> parameters = nn::Parameters(average);
  for (size_t i = 0; i < std::min(masters.size(), parameters.size()); ++i) {
    visit.State(Text("state.", i, ".master"), masters[i],
                {StateRole::kSlot, parameters[i], "master", /*listed=*/false});
  }
}

absl::Status UpdateAverage(nn::ModuleRef average, nn::ModuleRef model, const Variable& count,
                           const std::vector<Variable>& masters, const nn::AveragedOptions& options) {
  PublicCall call("nn::Averaged");
  const double decay = options.decay.value_or(0);
  if (!(decay >= 0 && decay <= 1)) return call.Refuse("the decay must be from 0 to 1, but it is ", decay).status();
  const Tensor earlier = Cast(count, DType::kF64);
  const Tensor share = options.decay.has_value() ? FullLike(earlier, 1 - decay) : 1 / (earlier + 1);

  std::vector<Variable> variables = nn::Parameters(average);
  const size_t parameters = variables.size();
  std::vector<Variable> sources = nn::Parameters(model);
  average.Walk({.on_buffer = [&](const std::string&, const Variable& buffer) { variables.push_back(buffer); }});
  model.Walk({.on_buffer = [&](const std::string&, const Variable& buffer) { sources.push_back(buffer); }});
  if (sources.size() != variables.size() || masters.size() != parameters)
    return call.Refuse("the model has other parts than the average").status();
  TensorList values = Snapshot(sources);
  for (size_t i = 0; i < parameters; ++i) {
    const Tensor mean = MasterValue(variables[i], masters[i].defined() ? masters[i].Read() : Tensor());
    const Tensor latest = Cast(values[i], mean.dtype());
    const Tensor moved = Where(earlier == 0, latest, mean + Cast(share, mean.dtype()) * (latest - mean));
    values[i] = Cast(moved, variables[i].dtype());
    if (!masters[i].defined()) continue;
    variables.push_back(masters[i]);
    values.push_back(Cast(moved, masters[i].dtype()));
  }
  variables.push_back(count);
  values.push_back(count + 1);
  return AssignAll(variables, values);
}

}  // namespace spool::internal
