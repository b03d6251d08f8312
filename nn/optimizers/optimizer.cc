#include <spool/abstract/cancellation.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/nn/clip.h>
#include <spool/nn/optimizer.h>
#include <spool/nn/optimizers/check_parameters.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>

#include <cmath>

namespace spool::nn {

using internal::PublicCall;

ParameterGroups::ParameterGroups(std::vector<Variable> parameters) : groups{{std::move(parameters)}} {}
ParameterGroups::ParameterGroups(std::initializer_list<Variable> parameters) : groups{{parameters}} {}
ParameterGroups::ParameterGroups(std::vector<ParameterGroup> list) : groups(std::move(list)) {}
ParameterGroups::ParameterGroups(std::initializer_list<ParameterGroup> list) : groups(list) {}

Optimizer::Optimizer(const char* name, const ParameterGroups& groups, double learning_rate, double weight_decay,
                     StepOptions options)
    : name_(name), options_(std::move(options)) {
  for (const ParameterGroup& group : groups.groups) {
    const Settings settings{group.learning_rate_scale, group.weight_decay.value_or(weight_decay)};
    CheckOption("learning_rate_scale", settings.learning_rate_scale, INFINITY);
    CheckOption("weight_decay", settings.weight_decay, INFINITY);
    parameters_.insert(parameters_.end(), group.parameters.begin(), group.parameters.end());
    settings_.resize(parameters_.size(), settings);
  }
  PublicCall call(name_);
  CheckParameters(call, parameters_);
  if (!error_.defined()) error_ = call.error();
  CheckOption("learning_rate", learning_rate, INFINITY);
  CheckOption("clip_value", options_.clip_value.value_or(0), INFINITY);
  CheckOption("clip_norm", options_.clip_norm.value_or(0), INFINITY);
  if (options_.accumulate < 1) Refuse("accumulate must be at least 1");

  if (!error_.defined()) call.Check(internal::TakeFromFirstRank(parameters_, options_.ranks));
  if (!error_.defined()) error_ = call.error();

  learning_rate_ = NewScalar("learning_rate", learning_rate);
  steps_ = NewScalar("steps", 0);
  updated_ = Variable(steps_ > 0);
  skipped_steps_ = NewScalar("skipped_steps", 0);
  if (const std::optional<LossScaling>& scaling = options_.loss_scaling) {
    if (!(scaling->initial > 0 && std::isfinite(scaling->initial) && scaling->growth_interval > 0)) {
      Refuse("loss scaling needs a positive scale and a positive interval");
    }
    loss_scale_ = NewScalar("loss_scale", scaling->initial);
    good_steps_ = NewScalar("good_steps", 0);
  }
  if (options_.accumulate > 1) {
    accumulated_calls_ = NewScalar("accumulated_calls", 0);
    accumulated_ = NewState("accumulated");
  }
}

Optimizer::~Optimizer() = default;

void Optimizer::CheckOption(const char* option, double value, double limit) {
  if (value >= 0 && value < limit) return;
  Refuse(internal::Text(option, " must be at least 0 and less than ", limit, ", but it is ", value));
}

void Optimizer::Refuse(const std::string& why) {
  if (!error_.defined()) error_ = PublicCall(name_).Refuse(why);
}

std::vector<Variable> Optimizer::NewState(const char* name) {
  std::vector<Variable> state;
  for (const Variable& parameter : parameters_) {
    const internal::TensorDeviceScope placed(parameter.cell());
    const Variable zeros(Zeros(parameter.shape(), Widened(parameter.dtype())));
    state_.emplace_back(internal::Text("state.", state.size(), ".", name), zeros);
    state.push_back(zeros);
  }
  return state;
}

std::vector<Variable> Optimizer::NewCounts(const char* name) {
  std::vector<Variable> counts;
  while (counts.size() < parameters_.size()) {
    counts.push_back(NewScalar(internal::Text("state.", counts.size(), ".", name).c_str(), 0));
  }
  return counts;
}

Variable Optimizer::NewScalar(const char* name, Number value) {
  const internal::TensorDeviceScope placed(parameters_.empty() ? Tensor() : parameters_[0].cell());
  return state_.emplace_back(name, Variable(Full({}, value, value.dtype()))).second;
}

void Optimizer::Visit(Visitor& visit) {
  // Copies, since a clone's state would still belong to the original's parameters.
  for (auto [name, variable] : state_) visit.Buffer(name, variable);  // NOLINT(performance-for-range-copy)
}

absl::Status Optimizer::SetLearningRate(double rate) {
  PublicCall call("SetLearningRate");
  if (rate >= 0 && std::isfinite(rate)) return learning_rate_.Assign(FullLike(learning_rate_.cell(), rate));
  return call.Refuse("the rate must be finite and not negative, but it is ", rate).status();
}

Tensor Optimizer::ScheduledLearningRate() const {
  if (!options_.schedule) return learning_rate_;
  const Tensor factor = options_.schedule(Cast(steps_, DType::kF64));
  PublicCall call(name_, factor);
  if (factor.rank() != 0) call.Refuse("the schedule must give one number, but it gave ", factor);
  return call.failed() ? call.error() : learning_rate_ * factor;
}

Tensor Optimizer::ScaleLoss(const Tensor& loss) const {
  if (!loss_scale_.defined() || !IsFloating(loss.dtype())) return loss;
  return Cast(loss, Widened(loss.dtype())) * Cast(loss_scale_, Widened(loss.dtype()));
}

Optimizer::Selection Optimizer::Unfrozen() const {
  Selection chosen;
  chosen.positions.reserve(parameters_.size());
  chosen.parameters.reserve(parameters_.size());
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].frozen()) continue;
    chosen.positions.push_back(i);
    chosen.parameters.push_back(parameters_[i]);
  }
  return chosen;
}

const Tensor& Optimizer::Concluded(const Tensor& result) const {
  if (const auto* failed = dyn_cast<ErrorHandle>(result.handle())) internal::Abandon(options_.ranks, failed->error());
  return result;
}

void Optimizer::StepFrom(Tensor& loss, const Tensor& scaled, const Selection& chosen, absl::Span<Tensor> gradients,
                         internal::GradientBuckets& buckets) {
  loss = CarriesError(scaled) ? scaled : WithoutLeftovers(loss);
  if (CarriesError(Concluded(loss))) return;
  Tensor done = TryStep("Minimize", chosen, gradients, buckets);
  if (CarriesError(Concluded(done))) {
    loss = std::move(done);
  } else if (internal::IsPending(done) && done.device() == loss.device()) {
    // The same number, which fails if the step turns out to. The step is queued, so nothing else may fail it now.
    Tensor joined = Where(done, loss, loss);
    if (CarriesError(joined)) return joined.status().IgnoreError();
    loss = std::move(joined);
  }
}

absl::Status Optimizer::Step(absl::Span<const Tensor> gradients) {
  if (gradients.size() != parameters_.size() && !error_.defined()) {
    return Concluded(PublicCall("Step").Refuse("got ", gradients.size(), " gradients for ", parameters_.size(),
                                               " parameters"))
        .status();
  }
  const Selection chosen = error_.defined() ? Selection() : Unfrozen();
  internal::TensorList used;
  for (const size_t position : chosen.positions) used.push_back(gradients[position]);
  internal::GradientBuckets buckets(options_.ranks, chosen.parameters, options_.bucket_bytes);
  return Concluded(TryStep("Step", chosen, absl::MakeSpan(used), buckets)).status();
}

Tensor Optimizer::Accumulate(const Selection& chosen, absl::Span<Tensor> gradients, OpCall& assign) const {
  const Tensor calls = accumulated_calls_ + 1;
  Tensor due = calls >= options_.accumulate;
  assign.Add(accumulated_calls_.cell()).Add(Where(due, 0, calls));
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Variable& sum = accumulated_[chosen.positions[i]];
    gradients[i] = sum + Cast(gradients[i], sum.dtype()) / options_.accumulate;
    assign.Add(sum.cell()).Add(Where(due, 0, gradients[i]));
  }
  return due;
}

Tensor Optimizer::CheckFinite(absl::Span<const Tensor> gradients, const Tensor& due, OpCall& assign) const {
  Tensor finite = All(IsFinite(gradients[0]));
  for (const Tensor& gradient : gradients.subspan(1)) finite = finite && All(IsFinite(gradient));
  const Tensor skips = due.defined() ? due && !finite : !finite;
  Tensor proceeds = due.defined() ? due && finite : finite;
  assign.Add(skipped_steps_.cell()).Add(skipped_steps_ + skips);
  if (loss_scale_.defined()) {
    const Tensor good = good_steps_ + proceeds;
    const Tensor grows = good >= options_.loss_scaling->growth_interval;
    // Past these bounds an f32 loss could never again have finite gradients.
    const Tensor scale =
        Clip(Where(skips, loss_scale_ / 2, Where(grows, loss_scale_ * 2, loss_scale_)), 0x1p-100, 0x1p100);
    assign.Add(loss_scale_.cell()).Add(Tensor(scale)).Add(good_steps_.cell()).Add(Where(skips || grows, 0, good));
  }
  return proceeds;
}

Tensor Optimizer::TryStep(const char* function, const Selection& chosen, absl::Span<Tensor> gradients,
                          internal::GradientBuckets& buckets) {
  if (error_.defined()) return error_;
  PublicCall call(function);
  if (gradients.empty()) call.Refuse("every parameter is frozen");
  for (size_t i = 0; i < gradients.size(); ++i) {
    call.Require(gradients[i]);
    const TensorSpec& wanted = chosen.parameters[i].spec();
    if (gradients[i].spec() == wanted) continue;
    call.Refuse("gradient ", chosen.positions[i], " is ", gradients[i], ", but its parameter is ", wanted);
  }
  if (CancellationRequested()) call.Fail(internal::WasCancelled());
  if (call.failed()) return call.error();
  buckets.Finish(gradients);

  // Parameters on several devices share the counts, the rate and the conditions.
  const PlacementPolicyScope anywhere(PlacementPolicy::kCopy);
  OpCall assign(ops::kAssignVariables);
  Change change{chosen.positions, gradients, ScheduledLearningRate(), {}};
  for (size_t i = 0; i < gradients.size() && loss_scale_.defined(); ++i) {
    const DType wide = Widened(gradients[i].dtype());
    gradients[i] = Cast(gradients[i], wide) / Cast(loss_scale_, wide);
  }
  if (options_.accumulate > 1) change.proceed = Accumulate(chosen, gradients, assign);
  if (options_.skip_non_finite || loss_scale_.defined())
    change.proceed = CheckFinite(gradients, change.proceed, assign);
  if (options_.clip_value.has_value()) ClipByValue(gradients, *options_.clip_value);
  if (options_.clip_norm.has_value()) ClipByNorm(gradients, *options_.clip_norm);
  for (size_t i = 0; i < gradients.size(); ++i) gradients[i] = Cast(gradients[i], chosen.parameters[i].dtype());
  assign.Add(steps_.cell()).Add(change.proceed.defined() ? steps_ + change.proceed : steps_ + 1);

  // The counts are all computed before the parameters are written, and storing them takes no memory.
  if (Tensor earlier = assign.FirstError(); earlier.defined()) return earlier;
  Tensor done = Update(change);
  if (CarriesError(done)) return done;
  // On a GPU the update may yet fail. An op that takes its result then writes nothing either.
  if (internal::IsPending(done)) assign.Add(updated_.cell()).Add(done);
  // There it queues a little work, but the step cannot be taken back if the GPU refuses that.
  if (const Tensor counted = assign.Run(); CarriesError(counted)) counted.status().IgnoreError();
  return done;
}

Tensor Optimizer::Descend(const Change& change, absl::FunctionRef<Tensor(size_t, Tensor, Keep)> rule) const {
  OpCall assign(ops::kAssignVariables);
  const auto keep = [&](const Variable& variable, Tensor value) {
    assign.Add(variable.cell())
        .Add(change.proceed.defined() ? Where(change.proceed, value, variable) : std::move(value));
  };
  for (size_t i = 0; i < change.positions.size(); ++i) {
    const Variable& parameter = parameters_[change.positions[i]];
    const auto [scale, decay] = settings(change.positions[i]);
    const DType wide = Widened(parameter.dtype());
    const Tensor value = Cast(parameter, wide);
    Tensor gradient = Cast(change.gradients[i], wide);
    if (decay != 0) gradient += decay * value;
    const Tensor rate = Cast(scale == 1 ? change.learning_rate : change.learning_rate * scale, wide);
    keep(parameter, Cast(value - rate * rule(change.positions[i], std::move(gradient), keep), parameter.dtype()));
  }
  return assign.Run();
}

}  // namespace spool::nn
