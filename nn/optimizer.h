// Optimizer: what SGD, Adam and their kin have in common.
#pragma once

#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/strided_handle.h>
#include <spool/abstract/variable.h>
#include <spool/nn/module.h>
#include <spool/nn/optimizers/gradient_buckets.h>
#include <spool/nn/schedule.h>
#include <spool/tape/grad.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace spool::nn {

// Parameters that share their settings.
struct ParameterGroup {
  std::vector<Variable> parameters;
  // Their learning rate is this multiple of the optimizer's.
  double learning_rate_scale = 1;
  // In place of the optimizer's.
  std::optional<double> weight_decay = {};
};

// What an optimizer is given: a list of variables, or a list of groups.
struct ParameterGroups {
  ParameterGroups(std::vector<Variable> parameters);
  ParameterGroups(std::initializer_list<Variable> parameters);
  ParameterGroups(std::vector<ParameterGroup> list);
  ParameterGroups(std::initializer_list<ParameterGroup> list);

  std::vector<ParameterGroup> groups;
};

// Keeps f16 gradients in range. The loss is multiplied by a scale, which a step with a gradient that is not finite
// halves, and which `growth_interval` good steps in a row double. Such a step is skipped.
struct LossScaling {
  double initial = 65536;
  int64_t growth_interval = 2000;
};

// What any optimizer can do around its own rule, in this order. All of it works under Compile.
struct StepOptions {
  // Averages the gradients over these ranks, which must all take each step. The optimizer starts by giving them the
  // parameters of rank 0. If a step fails on one rank, it fails on them all, and the communicator is broken.
  Communicator ranks = {};
  // The gradients are sent in buckets of about this size, each as soon as the backward pass has filled it.
  int64_t bucket_bytes = 1 << 20;
  std::optional<LossScaling> loss_scaling = {};
  // Takes a step on every nth call, with the mean of those calls' gradients.
  int64_t accumulate = 1;
  // Changes nothing if a gradient has a NaN or an infinity.
  bool skip_non_finite = false;
  // Limits the size of each element of the gradients, and then the norm of them all together.
  std::optional<double> clip_value = {};
  std::optional<double> clip_norm = {};
  // Multiplies the learning rate.
  Schedule schedule = {};
};

// A step leaves frozen parameters alone. One that fails leaves all of them, and the optimizer's state, as they were. An
// optimizer that was given bad options or parameters holds the error, and every step returns it.
class Optimizer {
 public:
  virtual ~Optimizer();

  // Differentiates `loss`, which takes no arguments and reads the parameters, and takes one step. Gives what `loss`
  // returned: one number, or WithAux{that, anything else}. If the step fails, that number carries the error.
  template <class Loss>
  auto Minimize(const Loss& loss) {
    const Selection chosen = Unfrozen();
    internal::GradientBuckets buckets(options_.ranks, chosen.parameters, options_.bucket_bytes);
    const auto scaled = [&] {
      auto result = loss();
      return WithAux{ScaleLoss(internal::ValueOf(result)), std::move(result)};
    };
    auto both = internal::DifferentiateVariables("Minimize", {}, chosen.parameters, scaled, buckets.observer());
    auto result = std::move(both.value.aux);
    StepFrom(internal::ValueOf(result), both.value.value, chosen, absl::MakeSpan(both.gradient), buckets);
    return result;
  }

  // Takes one step, with a gradient for each parameter. That of a frozen one may be undefined. With loss scaling, they
  // must be those of ScaleLoss(loss).
  absl::Status Step(absl::Span<const Tensor> gradients);
  Tensor ScaleLoss(const Tensor& loss) const;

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

  const std::vector<Variable>& parameters() const { return parameters_; }
  absl::Status status() const { return error_.defined() ? error_.status() : absl::OkStatus(); }

  // Names all of the state, as buffers, for a checkpoint.
  void Visit(Visitor& visit);

 protected:
  // One step, for the parameters that are not frozen.
  struct Change {
    // Their positions in parameters(), and their gradients.
    absl::Span<const size_t> positions;
    absl::Span<const Tensor> gradients;
    // f64[].
    Tensor learning_rate;
    // bool[]: whether anything may be written. Undefined if it always may.
    Tensor proceed;
  };
  // The settings of a parameter's group.
  struct Settings {
    double learning_rate_scale;
    double weight_decay;
  };

  // `name` has static storage.
  Optimizer(const char* name, const ParameterGroups& groups, double learning_rate, double weight_decay,
            StepOptions options);
  Optimizer(const Optimizer&) = default;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(const Optimizer&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  // For constructors. The first refuses an option outside [0, limit).
  void CheckOption(const char* option, double value, double limit);
  void Refuse(const std::string& why);
  // A variable of zeros for each parameter: of its shape, in the dtype that its arithmetic is done in, or else i64[].
  std::vector<Variable> NewState(const char* name);
  std::vector<Variable> NewCounts(const char* name);

  const Settings& settings(size_t position) const { return settings_[position]; }

  // For a rule that is written with ordinary ops. `rule` gets a parameter's position and its gradient, with the weight
  // decay added. It gives the direction to go against, and calls `keep` with each new value of its state.
  using Keep = absl::FunctionRef<void(const Variable& state, Tensor value)>;
  Tensor Descend(const Change& change,
                 absl::FunctionRef<Tensor(size_t position, Tensor gradient, Keep keep)> rule) const;

 private:
  struct Selection {
    internal::PooledVector<size_t> positions;
    internal::PooledVector<Variable> parameters;
  };

  // Must write everything with one op, and give that op's result.
  virtual Tensor Update(const Change& change) = 0;

  Variable NewScalar(const char* name, Number value);
  Selection Unfrozen() const;
  // Passes `result` on. If that is an error, it tells the other ranks.
  const Tensor& Concluded(const Tensor& result) const;
  Tensor TryStep(const char* function, const Selection& chosen, absl::Span<Tensor> gradients,
                 internal::GradientBuckets& buckets);
  void StepFrom(Tensor& loss, const Tensor& scaled, const Selection& chosen, absl::Span<Tensor> gradients,
                internal::GradientBuckets& buckets);
  // These give a condition of the step, and add the new values of their own state to `assign`.
  Tensor Accumulate(const Selection& chosen, absl::Span<Tensor> gradients, OpCall& assign) const;
  Tensor CheckFinite(absl::Span<const Tensor> gradients, const Tensor& due, OpCall& assign) const;

  const char* name_;
  StepOptions options_;
  Tensor error_;
  std::vector<Variable> parameters_;
  std::vector<Settings> settings_;
  std::vector<std::pair<std::string, Variable>> state_;

  Variable learning_rate_;
  Variable steps_;
  // Never read. Writing the result of a pending update here ties the writes of the counts to its success.
  Variable updated_;
  Variable skipped_steps_;
  Variable loss_scale_;
  Variable good_steps_;
  Variable accumulated_calls_;
  std::vector<Variable> accumulated_;
};

}  // namespace spool::nn
