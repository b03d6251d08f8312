#include <spool/abstract/placement.h>
#include <spool/abstract/public_call.h>
#include <spool/nn/optimizer.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>

#include <cmath>
#include <set>

namespace spool::nn {

using internal::PublicCall;

Optimizer::Optimizer(const char* name, std::vector<Variable> parameters, double learning_rate)
    : name_(name), parameters_(std::move(parameters)), learning_rate_(NewScalar(learning_rate)) {
  PublicCall call(name_);
  if (parameters_.empty()) call.Refuse("there are no parameters; does the model's Visit name its parts?");
  std::set<const AbstractTensorHandle*> seen;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& cell = parameters_[i].cell();
    call.Require(cell);
    if (!IsFloating(cell.dtype())) call.Refuse("parameter ", i, ", ", cell, ", is not floating");
    if (!seen.insert(cell.handle()).second) call.Refuse("parameter ", i, " is listed twice");
  }
  error_ = call.error();
  CheckOption("learning_rate", learning_rate, INFINITY);
}

void Optimizer::CheckOption(const char* option, double value, double limit) {
  if (value >= 0 && value < limit) return;
  Refuse(internal::Text(option, " must be at least 0 and less than ", limit, ", but it is ", value).c_str());
}

void Optimizer::Refuse(const char* why) {
  if (!error_.defined()) error_ = PublicCall(name_).Refuse(why);
}

std::vector<Variable> Optimizer::NewState() const {
  std::vector<Variable> state;
  state.reserve(parameters_.size());
  for (const Variable& parameter : parameters_) {
    const internal::Beside placed(parameter.cell());
    state.emplace_back(Zeros(parameter.shape(), Widened(parameter.dtype())));
  }
  return state;
}

Variable Optimizer::NewScalar(Number value) const {
  const internal::Beside placed(parameters_.empty() ? Tensor() : parameters_[0].cell());
  return Variable(Full({}, value, value.dtype()));
}

void Optimizer::StepFrom(Tensor& loss, absl::Span<const Tensor> gradients) {
  if (CarriesError(loss)) return;
  Tensor done = TryStep("Minimize", gradients);
  if (CarriesError(done)) {
    loss = std::move(done);
  } else if (internal::IsPending(done) && done.device() == loss.device()) {
    // The same number, which fails if the step turns out to. The step is queued, so nothing else may fail it now.
    Tensor joined = Where(done, loss, loss);
    CarriesError(joined) ? joined.status().IgnoreError() : void(loss = std::move(joined));
  }
}

absl::Status Optimizer::SetLearningRate(double rate) {
  PublicCall call("SetLearningRate");
  if (rate >= 0 && std::isfinite(rate)) return learning_rate_.Assign(FullLike(learning_rate_.cell(), rate));
  return call.Refuse("the rate must be finite and not negative, but it is ", rate).status();
}

Tensor Optimizer::TryStep(const char* function, absl::Span<const Tensor> gradients) {
  if (error_.defined()) return error_;
  PublicCall call(function);
  if (gradients.size() != parameters_.size()) {
    return call.Refuse("got ", gradients.size(), " gradients for ", parameters_.size(), " parameters");
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    call.Require(gradients[i]);
    if (gradients[i].spec() == parameters_[i].spec()) continue;
    call.Refuse("gradient ", i, " is ", gradients[i], ", but its parameter is ", parameters_[i].spec());
  }
  return call.failed() ? call.error() : Update(gradients);
}

}  // namespace spool::nn
