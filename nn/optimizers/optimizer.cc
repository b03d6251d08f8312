#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/transaction.h>
#include <spool/devices/collectives.h>
#include <spool/devices/default_context.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/nn/optimizer.h>
#include <spool/nn/optimizers/check_parameters.h>
#include <spool/nn/optimizers/shards.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/network/master.h>
#include <spool/ops/slice.h>

#include <cmath>

namespace spool::nn {

using internal::PublicCall;
using internal::StateRole;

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
  NewScalar("initial_learning_rate", learning_rate,
            {.kind = StateRole::kOption, .subject = learning_rate_, .listed = false});
  steps_ = NewScalar("steps", 0);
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
    accumulated_weight_ = NewScalar("accumulated_weight", 0.0, {.listed = false});
    accumulated_ = NewState("accumulated");
    while (reached_.size() < parameters_.size())
      reached_.push_back(NewSlot(reached_.size(), "reached", DType::kBool, /*scalar=*/true, /*listed=*/false));
  }
  masters_.resize(parameters_.size());
  for (size_t i = 0; i < parameters_.size() && options_.master_weights; ++i) {
    if (IsHalf(parameters_[i].dtype()))
      masters_[i] = NewSlot(i, "master", DType::kF32, /*scalar=*/false, /*listed=*/false);
  }
  if (options_.ranks.ranks() != nullptr && !error_.defined())
    share_ = options_.ranks.ranks()->shares().Follow(parameters_[0].device());
}

Optimizer::~Optimizer() = default;

void Optimizer::CheckOption(const char* option, double value, double limit) {
  if (value >= 0 && value < limit) return;
  Refuse(internal::Text(option, " must be at least 0 and less than ", limit, ", but it is ", value));
}

void Optimizer::Refuse(const std::string& why) {
  if (!error_.defined()) error_ = PublicCall(name_).Refuse(why);
}

Variable Optimizer::NewSlot(size_t position, const char* slot, DType dtype, bool scalar, bool listed) {
  const Variable& parameter = parameters_[position];
  const internal::TensorDeviceScope placed(parameter.cell());
  const int shards = sharded() && !scalar ? options_.ranks.size() : 1;
  const Shape shape = scalar       ? Shape()
                      : shards > 1 ? Shape(internal::ShardSize(parameter.shape(), shards))
                                   : parameter.shape();
  state_.push_back({internal::Text("state.", position, ".", slot),
                    Variable(Zeros(shape, dtype)),
                    {StateRole::kSlot, parameter, slot, listed, shards}});
  return state_.back().variable;
}

std::vector<Variable> Optimizer::NewState(const char* name) {
  std::vector<Variable> state;
  for (const Variable& parameter : parameters_)
    state.push_back(NewSlot(state.size(), name, Widened(parameter.dtype()), /*scalar=*/false));
  return state;
}

std::vector<Variable> Optimizer::NewCounts(const char* name) {
  std::vector<Variable> counts;
  while (counts.size() < parameters_.size())
    counts.push_back(NewSlot(counts.size(), name, DType::kI64, /*scalar=*/true));
  return counts;
}

Variable Optimizer::NewScalar(const char* name, Number value, StateRole role) {
  const internal::TensorDeviceScope placed(parameters_.empty() ? Tensor() : parameters_[0].cell());
  state_.push_back({name, Variable(Full({}, value, value.dtype())), std::move(role)});
  return state_.back().variable;
}

void Optimizer::Visit(Visitor& visit) {
  int64_t listed = 0;
  for (const State& state : state_) {
    // A copy, since a clone's state would still belong to the original's parameters.
    Variable variable = state.variable;
    visit.State(state.name, variable, state.role);
    listed += state.role.listed ? 1 : 0;
  }
  // A checkpoint leaves out slots of zeros, so their absence does not show that another kind of optimizer wrote it.
  const ContextScope plain(DefaultCpu());
  Variable count(Scalar(listed));
  visit.State("state_variables", count, {.kind = StateRole::kSize, .listed = false});
}

void Optimizer::Writes::Add(const Variable& variable, Tensor value) {
  variables.push_back(variable);
  values.push_back(std::move(value));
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

Tensor Optimizer::OwnPart(const Variable& parameter) const {
  return sharded() ? internal::OwnShard(parameter, options_.ranks) : internal::ReadNow(parameter);
}

void Optimizer::JoinParts(Writes& writes, absl::Span<const size_t> which) const {
  const auto kind = [&](size_t i) {
    return std::pair(writes.variables[which[i]].dtype(), writes.variables[which[i]].device());
  };
  for (size_t first = 0, end = 0; first < which.size() && sharded(); first = end) {
    internal::TensorList bucket;
    internal::PooledVector<Shape> shapes;
    for (int64_t bytes = 0;
         end == first || (end < which.size() && kind(end) == kind(first) && bytes < options_.bucket_bytes); ++end) {
      bucket.push_back(std::move(writes.values[which[end]]));
      bytes += shapes.emplace_back(writes.variables[which[end]].shape()).Product() * SizeOf(kind(end).first);
    }
    internal::JoinShards(absl::MakeSpan(bucket), shapes, options_.ranks);
    for (size_t i = first; i < end; ++i) writes.values[which[i]] = std::move(bucket[i - first]);
  }
}

Tensor Optimizer::Descend(const Change& change, absl::FunctionRef<Tensor(size_t, Tensor, Keep)> rule) const {
  Writes& writes = change.writes;
  internal::PooledVector<size_t> parts;
  for (size_t i = 0; i < change.positions.size(); ++i) {
    const Tensor proceed =
        change.proceed.rank() == 0 ? change.proceed : Select(change.proceed, 0, static_cast<int64_t>(i));
    const auto keep = [&](const Variable& variable, Tensor value) {
      writes.Add(variable, change.conditional ? Where(proceed, value, variable) : std::move(value));
    };
    const size_t position = change.positions[i];
    const Variable& parameter = parameters_[position];
    const Variable& master = masters_[position];
    const auto [scale, decay] = settings(position);
    const Tensor part = OwnPart(parameter);
    const Tensor value = internal::MasterValue(part, master.defined() ? master.Read() : Tensor());
    Tensor gradient = change.gradients[i];
    if (decay != 0) gradient += decay * value;
    const Tensor rate = Cast(scale == 1 ? change.learning_rate : change.learning_rate * scale, value.dtype());
    const Tensor next = value - rate * rule(position, std::move(gradient), keep);
    parts.push_back(writes.values.size());
    const Tensor stored = Cast(next, parameter.dtype());
    writes.Add(parameter, change.conditional ? Where(proceed, stored, part) : stored);
    if (master.defined()) keep(master, next);
  }
  JoinParts(writes, parts);
  OpCall assign(ops::kAssignVariables);
  for (size_t i = 0; i < writes.values.size(); ++i) assign.Add(writes.variables[i].cell()).Add(writes.values[i]);
  return assign.Run();
}

}  // namespace spool::nn
