// All that a step does between the loss and the optimizer's own rule.
#include <spool/abstract/cancellation.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/ir/interpreted_function.h>
#include <spool/nn/clip.h>
#include <spool/nn/optimizer.h>
#include <spool/nn/optimizers/check_parameters.h>
#include <spool/nn/optimizers/gradient_buckets.h>
#include <spool/nn/optimizers/shards.h>
#include <spool/nn/optimizers/statistics_log.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/tape/recording.h>

#include <algorithm>

namespace spool::nn {

using internal::PooledVector;
using internal::PublicCall;
using internal::TensorList;

namespace {

bool InvolvesRanks(const Attribute& attribute) {
  const internal::InterpretedFunction* held = internal::TracedFunctionIn(attribute.value);
  return attribute.key == &attr::kRanks || (held != nullptr && std::ranges::any_of(held->resources(), InvolvesRanks));
}

}  // namespace

// One call of Minimize or Step. It writes nothing until all of it is known to succeed.
class Optimizer::Attempt {
 public:
  Attempt(Optimizer& owner, const char* function) : owner_(owner), options_(owner.options_), function_(function) {
    positions_.reserve(owner.parameters_.size());
    for (size_t i = 0; i < owner.parameters_.size(); ++i) {
      if (!owner.parameters_[i].frozen()) positions_.push_back(i);
    }
    for (size_t i = 0; i < positions_.size() && positions_.size() < owner.parameters_.size(); ++i) {
      unfrozen_.push_back(owner.parameters_[positions_[i]]);
    }
  }

  Tensor Minimize(absl::FunctionRef<Weighted()> evaluate) {
    Tensor loss = Differentiate(evaluate);
    if (CarriesError(Concluded(loss))) return loss;
    Tensor done = TryStep();
    if (CarriesError(Concluded(done))) return done;
    if (!internal::IsPending(done) || done.device() != loss.device()) return loss;
    // The same number, which fails if the step turns out to. The step is queued, so nothing else may fail it now.
    Tensor joined = Where(done, loss, loss);
    if (!CarriesError(joined)) return joined;
    joined.status().IgnoreError();
    return loss;
  }

  Tensor Step(absl::Span<const Tensor> gradients, const Tensor& weight) {
    if (owner_.error_.defined()) return Concluded(owner_.error_);
    if (gradients.size() != owner_.parameters_.size()) {
      return Concluded(PublicCall(function_).Refuse("got ", gradients.size(), " gradients for ",
                                                    owner_.parameters_.size(), " parameters"));
    }
    for (const size_t position : positions_) gradients_.push_back(gradients[position]);
    Weigh(weight);
    return Concluded(TryStep());
  }

 private:
  absl::Span<const Variable> parameters() const {
    if (positions_.size() == owner_.parameters_.size()) return owner_.parameters_;
    return unfrozen_;
  }

  // Passes `result` on. If that is an error which the other ranks have not met, it tells them.
  Tensor Concluded(const Tensor& result) const {
    const auto* failed = dyn_cast<ErrorHandle>(result.handle());
    if (failed != nullptr) internal::Abandon(options_.ranks, failed->error());
    return result;
  }

  // Gives the loss. The running statistics that it assigned are taken back, to be assigned with the parameters.
  Tensor Differentiate(absl::FunctionRef<Weighted()> evaluate) {
    const internal::StatisticsLog log;
    internal::Recording recording(function_, {.unconnected = Unconnected::kUndefined});
    recording.WatchVariables(parameters());
    Weighted result;
    Tensor scaled = recording.Run([&] {
      result = evaluate();
      return owner_.ScaleLoss(result.loss);
    });
    Weigh(result.weight);
    const bool crosses_ranks = buckets_.has_value() && std::ranges::any_of(recording.attributes(), InvolvesRanks);
    gradients_ = recording.GradientOf(scaled, buckets_.has_value() ? &*buckets_ : nullptr,
                                      crosses_ranks ? buckets_->WeighLossInstead() : Tensor());
    for (const auto& [variable, before] : log.entries()) statistics_.push_back({variable, before, variable.Read()});
    return CarriesError(scaled) ? scaled : internal::WithoutLeftovers(result.loss);
  }

  void Weigh(const Tensor& given) {
    if (given.defined()) {
      PublicCall call(function_, given);
      if (given.size() != 1) call.Refuse("the weight must be one number, but it is ", given);
      const Tensor weight = call.failed() ? call.error() : Reshape(Cast(StopGradient(given), DType::kF64), {});
      weight_ =
          internal::Requiring(weight >= 0 && IsFinite(weight), "the weight must be finite and not negative", weight);
    } else if (owner_.share_.defined()) {
      weight_ = owner_.share_;
    }
    if (owner_.share_.defined())
      buckets_.emplace(options_.ranks, parameters(), options_.bucket_bytes, owner_.sharded(), weight_);
  }

  Tensor TryStep() {
    if (owner_.error_.defined()) return owner_.error_;
    PublicCall call(function_);
    CheckGradients(call);
    call.Allow(weight_);
    if (CancellationRequested()) call.Fail(internal::WasCancelled());
    if (call.failed()) return call.error();

    // Parameters on several devices share the counts, the rate and the conditions.
    const PlacementPolicyScope anywhere(PlacementPolicy::kCopy);
    if (buckets_.has_value()) {
      AverageOverRanks();
    } else {
      TakeOwnGradients();
    }
    if (owner_.loss_scale_.defined()) DivideBy(owner_.loss_scale_);
    if (options_.accumulate > 1) Accumulate();
    if (weight_.defined()) {
      Require(weight_ > 0);
      DivideBy(Where(weight_ > 0, weight_, 1));
    }
    CheckFinite();
    if (options_.clip_value.has_value()) ClipByValue(absl::MakeSpan(gradients_), *options_.clip_value);
    if (options_.clip_norm.has_value()) {
      internal::ClipShardsByNorm(absl::MakeSpan(gradients_), *options_.clip_norm,
                                 owner_.sharded() ? options_.ranks : Communicator());
    }
    writes_.Add(owner_.steps_, owner_.steps_ + proceed_);

    const auto failed = std::ranges::find_if(writes_.values, CarriesError);
    if (failed != writes_.values.end()) return *failed;
    return owner_.Update({.positions = positions_,
                          .gradients = gradients_,
                          .learning_rate = owner_.ScheduledLearningRate(),
                          .proceed = reached_.defined() ? reached_ && proceed_ : proceed_,
                          .conditional = conditional_,
                          .writes = writes_});
  }

  void CheckGradients(PublicCall& call) const {
    if (gradients_.empty()) call.Refuse("every parameter is frozen");
    for (size_t i = 0; i < gradients_.size(); ++i) {
      const Tensor& gradient = gradients_[i];
      const TensorSpec& wanted = parameters()[i].spec();
      call.Allow(gradient);
      if (!gradient.defined() || gradient.spec() == wanted ||
          gradient.spec() == TensorSpec{Widened(wanted.dtype), wanted.shape})
        continue;
      call.Refuse("gradient ", positions_[i], " is ", gradient, ", but its parameter is ", wanted);
    }
    if (!buckets_.has_value() && std::ranges::none_of(gradients_, &Tensor::defined))
      call.Refuse(internal::kReachesNothing);
  }

  // Adds to what must hold for the step to be taken.
  void Require(const Tensor& condition, bool may_be_false = true) {
    proceed_ = proceed_.defined() ? proceed_ && condition : condition;
    conditional_ |= may_be_false;
  }

  void DivideBy(const Tensor& divisor) {
    for (Tensor& gradient : gradients_) gradient /= Cast(divisor, gradient.dtype());
  }

  // Which parameters any rank has reached is known only as a tensor.
  void AverageOverRanks() {
    const internal::GradientBuckets::Tally tally = buckets_->Finish(absl::MakeSpan(gradients_));
    weight_ = tally.weight;
    reached_ = tally.reached;
    Require(internal::Assert(Any(reached_) || weight_ == 0, internal::kReachesNothing, /*unanimous=*/true));
  }

  void TakeOwnGradients() {
    // Another call of the window may reach what this one does not.
    const bool keeps_all = options_.accumulate > 1;
    if (keeps_all) reached_ = internal::WhichAreDefined(gradients_, owner_.steps_.cell());
    if (keeps_all && weight_.defined()) reached_ = reached_ && weight_ > 0;
    size_t kept = 0;
    for (size_t i = 0; i < gradients_.size(); ++i) {
      if (!keeps_all && !gradients_[i].defined()) continue;
      gradients_[kept] =
          internal::WeighedGradient(std::move(gradients_[i]), owner_.parameters_[positions_[i]], weight_);
      positions_[kept++] = positions_[i];
    }
    gradients_.resize(kept);
    positions_.resize(kept);
  }

  // The sums are divided by the length of the window as they grow, so that they overflow no sooner than their mean.
  void Accumulate() {
    const Tensor calls = owner_.accumulated_calls_ + 1;
    const Tensor due = calls >= options_.accumulate;
    Require(due);
    const Tensor weight = weight_.defined() ? owner_.accumulated_weight_ + weight_ : owner_.accumulated_weight_ + 1;
    writes_.Add(owner_.accumulated_calls_, Where(due, 0, calls));
    writes_.Add(owner_.accumulated_weight_, Where(due, 0, weight));
    weight_ = weight / options_.accumulate;

    TensorList reached;
    for (size_t position = 0; position < owner_.reached_.size(); ++position) {
      Tensor flag = owner_.reached_[position];
      if (const size_t i = reached.size(); i < positions_.size() && positions_[i] == position) {
        const Variable& sum = owner_.accumulated_[position];
        gradients_[i] = Where(flag, sum, 0) + gradients_[i] / options_.accumulate;
        writes_.Add(sum, gradients_[i]);
        flag = reached.emplace_back(flag || Select(reached_, 0, static_cast<int64_t>(i)));
      }
      writes_.Add(owner_.reached_[position], flag && !due);
    }
    reached_ = Stack(reached);
  }

  void CheckFinite() {
    Tensor finite = internal::AllFinite(gradients_);
    if (owner_.sharded()) finite = AllReduce(Cast(!finite, DType::kI32), options_.ranks) == 0;
    const bool skips = options_.skip_non_finite || owner_.loss_scale_.defined();
    for (auto& [variable, before, after] : statistics_)
      writes_.Add(variable, skips ? Where(finite, after, before) : std::move(after));
    if (!skips) {
      constexpr std::string_view kNotFinite =
          "a gradient has a NaN or an infinity, so the step was not taken; a NanCheckContext finds its source, and "
          "skip_non_finite skips such steps";
      return Require(internal::Assert(finite, kNotFinite, /*unanimous=*/true), /*may_be_false=*/false);
    }
    const Tensor skipped = proceed_.defined() ? proceed_ && !finite : !finite;
    Require(finite);
    writes_.Add(owner_.skipped_steps_, owner_.skipped_steps_ + skipped);
    if (!owner_.loss_scale_.defined()) return;
    const Tensor scale = owner_.loss_scale_;
    const Tensor good = owner_.good_steps_ + proceed_;
    const Tensor grows = good >= options_.loss_scaling->growth_interval;
    // Past these bounds an f32 loss could never again have finite gradients.
    writes_.Add(owner_.loss_scale_, Clip(Where(skipped, scale / 2, Where(grows, scale * 2, scale)), 0x1p-100, 0x1p100));
    writes_.Add(owner_.good_steps_, Where(skipped || grows, 0, good));
  }

  struct Statistic {
    Variable variable;
    Tensor before;
    Tensor after;
  };

  Optimizer& owner_;
  const StepOptions& options_;
  const char* function_;
  // The parameters that take part, and their gradients. `unfrozen_` is empty if none is frozen.
  PooledVector<size_t> positions_;
  PooledVector<Variable> unfrozen_;
  TensorList gradients_;
  // f64[]: what the gradients have been multiplied by, if anything.
  Tensor weight_;
  // A bool for each gradient. Undefined if all are reached.
  Tensor reached_;
  // As in Change, but for all the parameters together.
  Tensor proceed_;
  bool conditional_ = false;
  std::optional<internal::GradientBuckets> buckets_;
  PooledVector<Statistic> statistics_;
  Writes writes_;
};

Tensor Optimizer::MinimizeWeighted(absl::FunctionRef<Weighted()> loss) {
  return Attempt(*this, "Minimize").Minimize(loss);
}

absl::Status Optimizer::Step(absl::Span<const Tensor> gradients, const Tensor& weight) {
  return Attempt(*this, "Step").Step(gradients, weight).status();
}

}  // namespace spool::nn
