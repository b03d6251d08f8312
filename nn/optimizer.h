// Optimizer: what SGD, Adam and their kin have in common.
#pragma once

#include <spool/abstract/error.h>
#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tree.h>
#include <spool/abstract/variable.h>
#include <spool/devices/communicator.h>
#include <spool/nn/module.h>
#include <spool/nn/schedule.h>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/types/span.h>

#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace spool::nn {

// Parameters that share their settings.
struct ParameterGroup {
  // No parameter may be in two groups.
  std::vector<Variable> parameters;
  // Their learning rate is this multiple of the optimizer's.
  double learning_rate_scale = 1;
  // In place of the optimizer's.
  std::optional<double> weight_decay = {};
};

// What an optimizer is given: a list of variables, or a list of groups.
struct ParameterGroups {
  // A list of variables is one group.
  ParameterGroups(std::vector<Variable> parameters);
  ParameterGroups(std::initializer_list<Variable> parameters);
  ParameterGroups(std::vector<ParameterGroup> list);
  ParameterGroups(std::initializer_list<ParameterGroup> list);

  // The groups, in their order.
  std::vector<ParameterGroup> groups;
};

// Keeps f16 gradients in range. The loss is multiplied by a scale, which a step with a gradient that is not finite
// halves, and which `growth_interval` good steps in a row double. Such a step is skipped.
struct LossScaling {
  // The scale at the start.
  double initial = 65536;
  // The number of good steps after which it doubles.
  int64_t growth_interval = 2000;
};

// A loss that is a mean over `weight` things, such as tokens. Ranks and accumulated calls are averaged by their
// weights, and one with a weight of 0 counts for nothing.
struct Weighted {
  // `count` is one number, and is not differentiated. If it is undefined, the loss has no weight.
  explicit Weighted(Tensor mean = {}, Tensor count = {}) : loss(std::move(mean)), weight(std::move(count)) {}
  Weighted(Tensor mean, Number count) : Weighted(std::move(mean), internal::Immediate(count, DType::kF64)) {}

  auto Fields() { return std::tie(loss, weight); }

  // One floating number.
  Tensor loss;
  // Undefined if the loss has none.
  Tensor weight;
};

// What any optimizer can do around its own rule, in this order. All of it works under Compile.
struct StepOptions {
  // Averages the gradients over these ranks, which must all take each step. Each counts by the weight of its loss, or
  // else by its share in the latest Shard or BatchStream batch. The optimizer starts by giving them the parameters of
  // rank 0. If a step fails on only one rank, it fails on them all, and the communicator is broken.
  Communicator ranks = {};
  // The gradients are sent in buckets of about this size, each as soon as the backward pass has filled it.
  int64_t bucket_bytes = 1 << 20;
  // Loss scaling keeps f16 gradients in range. bf16 needs none.
  std::optional<LossScaling> loss_scaling = {};
  // Takes a step on every nth call, with the mean of those calls' gradients.
  int64_t accumulate = 1;
  // Skips a step whose gradient has a NaN or an infinity. Without this or loss scaling, such a step fails.
  bool skip_non_finite = false;
  // Limits the size of each element of the gradients, and then the norm of them all together.
  std::optional<double> clip_value = {};
  std::optional<double> clip_norm = {};
  // Multiplies the learning rate.
  Schedule schedule = {};
  // Keeps an f32 copy of each f16 or bf16 weight. Without that memory, steps below the weight's rounding are lost.
  bool master_weights = true;
  // Each rank keeps the state for only its shard of every parameter, and updates only that. The ranks then exchange the
  // new weights. A rule of your own must work element by element.
  bool shard_state = false;
};

// A step leaves alone the parameters that are frozen, or that the loss does not reach. One that fails leaves all of
// them, the optimizer's state and the layers' running statistics as they were. An optimizer that was given bad options
// or parameters holds the error, and every step returns it.
class Optimizer {
 public:
  virtual ~Optimizer();

  // Differentiates `loss`, which takes no arguments and reads the parameters, and takes one step. Gives what `loss`
  // returned: one number or a Weighted one, or WithAux{that, anything else}. If the step fails, that number carries the
  // error.
  template <class Loss>
  auto Minimize(const Loss& loss) {
    std::optional<std::decay_t<decltype(loss())>> result;
    Tensor outcome = MinimizeWeighted([&] { return Weighted(internal::ValueOf(result.emplace(loss()))); });
    NumberIn(internal::ValueOf(*result)) = std::move(outcome);
    return *std::move(result);
  }

  // Takes one step, with a gradient for each parameter, in its dtype or in f32 for a half one. An undefined gradient
  // leaves its parameter alone. With loss scaling, they must be those of ScaleLoss(loss). `weight` is as in Weighted.
  absl::Status Step(absl::Span<const Tensor> gradients, const Tensor& weight = {});
  // Multiplies `loss` by the present loss scale, if there is one.
  Tensor ScaleLoss(const Tensor& loss) const;

  // Changes the rate that the schedule multiplies, also for steps that are compiled already.
  absl::Status SetLearningRate(double rate);
  // f64[], before the schedule.
  const Variable& learning_rate() const { return learning_rate_; }
  // f64[]: that of the next step.
  Tensor ScheduledLearningRate() const;
  // i64[]: how many steps were taken, and how many were skipped for a gradient that was not finite.
  const Variable& steps() const { return steps_; }
  const Variable& skipped_steps() const { return skipped_steps_; }
  // f64[], or undefined without loss scaling.
  const Variable& loss_scale() const { return loss_scale_; }

  // The parameters of all the groups, in order.
  const std::vector<Variable>& parameters() const { return parameters_; }
  // The error of its parameters or options, if any.
  absl::Status status() const { return error_.defined() ? error_.status() : absl::OkStatus(); }

  // Names all of the state, as buffers, for a checkpoint.
  void Visit(Visitor& visit);

 protected:
  // The variables that a step assigns, all at once, and their values.
  struct Writes {
    // Appends one.
    void Add(const Variable& variable, Tensor value);

    // The variables, and the value for each.
    internal::PooledVector<Variable> variables;
    internal::TensorList values;
  };
  // One step, for the parameters that may take part in it.
  struct Change {
    // Their positions in parameters(), and their gradients, in the dtype that their arithmetic is done in.
    absl::Span<const size_t> positions;
    absl::Span<const Tensor> gradients;
    // f64[].
    Tensor learning_rate;
    // bool[], or a bool for each of them: whether it may be written. Unless the step is `conditional`, this is true or
    // an error.
    Tensor proceed;
    bool conditional;
    // It has the optimizer's counts already.
    Writes& writes;
  };
  // The settings of a parameter's group.
  struct Settings {
    // The settings of the ParameterGroup, with the optimizer's own decay in place of none.
    double learning_rate_scale;
    double weight_decay;
  };

  // `name` has static storage.
  Optimizer(const char* name, const ParameterGroups& groups, double learning_rate, double weight_decay,
            StepOptions options);
  // A copy shares the parameters and the state.
  Optimizer(const Optimizer&) = default;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(const Optimizer&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  // For constructors. The first refuses an option outside [0, limit).
  void CheckOption(const char* option, double value, double limit);
  void Refuse(const std::string& why);
  // A variable of zeros for each parameter: of its shape, in the dtype that its arithmetic is done in, or else i64[].
  // Zeros take no memory until a step writes them. With `shard_state`, state and gradients are this rank's shards.
  std::vector<Variable> NewState(const char* name);
  std::vector<Variable> NewCounts(const char* name);

  // The settings of the parameter at `position`.
  const Settings& settings(size_t position) const { return settings_[position]; }
  // Undefined if the parameter has none.
  const Variable& master(size_t position) const { return masters_[position]; }

  // Whether each rank updates only its shard.
  bool sharded() const { return options_.shard_state && options_.ranks.size() > 1; }
  // The value of a parameter, or this rank's shard of it.
  Tensor OwnPart(const Variable& parameter) const;
  // Replaces the shards of parameters, which are in the places `which` of `writes`, with their whole values.
  void JoinParts(Writes& writes, absl::Span<const size_t> which) const;

  // For a rule that is written with ordinary ops. `rule` gets a parameter's position and its gradient, with the weight
  // decay added. It gives the direction to go against, and calls `keep` with each new value of its state.
  using Keep = absl::FunctionRef<void(const Variable& state, Tensor value)>;
  Tensor Descend(const Change& change,
                 absl::FunctionRef<Tensor(size_t position, Tensor gradient, Keep keep)> rule) const;

 private:
  class Attempt;

  struct State {
    std::string name;
    Variable variable;
    internal::StateRole role;
  };

  // Must assign `change.writes` and its own variables with one op, and give that op's result.
  virtual Tensor Update(const Change& change) = 0;

  static Tensor& NumberIn(Tensor& loss) { return loss; }
  static Tensor& NumberIn(Weighted& weighted) { return weighted.loss; }
  Tensor MinimizeWeighted(absl::FunctionRef<Weighted()> loss);

  Variable NewScalar(const char* name, Number value, internal::StateRole role = {});
  // Makes a slot of one number, or else with an element for each that this rank updates.
  Variable NewSlot(size_t position, const char* slot, DType dtype, bool scalar, bool listed = true);

  const char* name_;
  StepOptions options_;
  Tensor error_;
  std::vector<Variable> parameters_;
  std::vector<Settings> settings_;
  std::vector<Variable> masters_;
  std::vector<State> state_;

  Variable learning_rate_;
  Variable steps_;
  Variable skipped_steps_;
  Variable loss_scale_;
  Variable good_steps_;
  // This rank's weight among the others, if there are any.
  Variable share_;
  // The calls since the last step. A parameter's sum counts only if one of them has reached it.
  Variable accumulated_calls_;
  Variable accumulated_weight_;
  std::vector<Variable> accumulated_;
  std::vector<Variable> reached_;
};

}  // namespace spool::nn
