#include <spool/abstract/cancellation.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/gradients/chain_rule.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/math.h>
#include <spool/tape/backward_pass.h>
#include <spool/tape/tape_handle.h>

#include <algorithm>

namespace spool {
namespace internal {

namespace {

// Anything to the power of 0 is 1. Made that way, the seed fails if the target does, and then so do the gradients.
Tensor UnitSeed(const Tensor& target) { return IsPending(target) ? Pow(StopGradient(target), 0) : OnesLike(target); }

}  // namespace

Tensor BackwardPass::Run(absl::Span<const Tensor> targets, absl::Span<const Tensor> sources,
                         const ComputeGradientOptions& options, absl::Span<Tensor> gradients) {
  const PauseRecording pause(tape_);
  Tensor failure = Start(targets, sources, options.seeds, gradients.size());
  if (!failure.defined()) {
    if (!tape_.persistent_) {
      tape_.consumed_ = true;
      tape_.trace_.End();
    }
    MarkPaths();
    failure = Walk();
    if (tape_.consumed_) tape_.Clear();
  }
  if (!failure.defined()) failure = Collect(sources, options.unconnected, gradients);
  if (failure.defined()) std::fill(gradients.begin(), gradients.end(), failure);
  return failure;
}

Tensor BackwardPass::Start(absl::Span<const Tensor> targets, absl::Span<const Tensor> sources,
                           absl::Span<const Tensor> seeds, size_t room) {
  PublicCall call(function_);
  for (const Tensor& target : targets) call.Require(target);
  for (const Tensor& source : sources) call.Require(source);
  for (const Tensor& seed : seeds) call.Allow(seed);
  if (tape_.consumed_) {
    call.Fail(absl::FailedPreconditionError(
        "an earlier call consumed the tape; to compute several gradients, create it with {.persistent = true}"));
  }
  if (!seeds.empty() && seeds.size() != targets.size()) {
    call.Refuse("got ", seeds.size(), " seeds for ", targets.size(), " targets");
  }
  if (room != sources.size()) call.Refuse("got ", sources.size(), " sources, but room for ", room, " gradients");
  if (call.failed()) return call.error();

  needs_.resize(tape_.nodes_.size());
  cotangents_.resize(tape_.nodes_.size());
  if (observer_ != nullptr) awaiting_.resize(tape_.nodes_.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    const int32_t node = tape_.NodeOf(sources[i]);
    if (node == Tape::kNone) {
      return call.Refuse("the tape does not track source ", i, ", ", sources[i],
                         "; Watch it first, and for a tensor use the one that Watch returns");
    }
    needs_[node] = kAsSource;
    if (observer_ != nullptr) awaiting_[node] = {i, tape_.nodes_[node].uses};
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    const Tensor& target = targets[i];
    Tensor seed = seeds.empty() ? Tensor() : seeds[i];
    if (seed.defined() && seed.spec() != target.spec()) return call.Refuse("the seed for ", target, " is ", seed);
    // Such as one that escaped from a Vmap, which would otherwise pass for a constant.
    if (!IsPending(target) && !target.ok()) return call.Fail(target.status());
    const int32_t node = tape_.NodeOf(target);
    if (node == Tape::kNone) continue;
    if (tape_.nodes_[node].deleted) return call.Refuse("target ", i, " was given to DeleteTrace");
    if (const auto* tracked = TrackedBy<TapeHandle>(tape_.trace_, seed)) seed = tracked->value();
    Accumulate(cotangents_[node], seed.defined() ? std::move(seed) : UnitSeed(target));
  }
  return {};
}

void BackwardPass::MarkPaths() {
  for (const Tape::Entry& entry : tape_.entries_) {
    const absl::Span<const StepValue> values = tape_.ValuesOf(entry);
    const auto needed = [&](const StepValue& input) {
      return input.node != Tape::kNone && needs_[input.node] != kNotNeeded;
    };
    if (std::none_of(values.begin(), values.begin() + entry.num_inputs, needed)) continue;
    for (const StepValue& output : values.subspan(entry.num_inputs)) {
      if (output.node != Tape::kNone && needs_[output.node] == kNotNeeded) needs_[output.node] = kOnThePath;
    }
  }
}

Tensor BackwardPass::Walk() {
  for (auto entry = tape_.entries_.rbegin(); entry != tape_.entries_.rend(); ++entry) {
    if (entry->def == nullptr) continue;
    if (CancellationRequested()) return PublicCall(function_).Fail(WasCancelled());
    if (Tensor failure = Visit(*entry); failure.defined()) return failure;
    if (observer_ != nullptr) Announce(*entry);
    if (!tape_.consumed_) continue;
    for (StepValue& value : tape_.ValuesOf(*entry)) value.saved = {};
  }
  return {};
}

Tensor BackwardPass::Visit(const Tape::Entry& entry) {
  const absl::Span<const StepValue> inputs = tape_.ValuesOf(entry).first(entry.num_inputs);
  const absl::Span<const StepValue> outputs = tape_.ValuesOf(entry).subspan(entry.num_inputs);
  if (of_outputs_.size() < outputs.size()) of_outputs_.resize(outputs.size());
  if (of_inputs_.size() < inputs.size()) of_inputs_.resize(inputs.size());

  bool nonzero = false;
  Device device;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int32_t node = outputs[i].node;
    if (node == Tape::kNone) continue;
    of_outputs_[i] = needs_[node] == kAsSource ? cotangents_[node] : std::move(cotangents_[node]);
    nonzero |= of_outputs_[i].defined();
    if (!device) device = of_outputs_[i].device();
  }
  if (!nonzero) return {};

  const OriginScope named({.function = entry.origin, .derivative = true, .device = device, .layer = entry.layer});
  const Step step({.def = *entry.def,
                   .attrs = Attrs({tape_.attrs_.data() + entry.first_attr, static_cast<size_t>(entry.num_attrs)}),
                   .inputs = inputs,
                   .outputs = outputs,
                   .dims = tape_.dims_.data(),
                   .cotangents = {of_outputs_.data(), outputs.size()},
                   .needed = needs_.data(),
                   .registry = tape_.registry_});
  PullBack(entry.rule, step, of_outputs_[0], {of_inputs_.data(), inputs.size()});
  for (size_t i = 0; i < outputs.size(); ++i) of_outputs_[i] = {};
  for (int i = 0; i < entry.num_inputs; ++i) {
    Tensor cotangent = std::move(of_inputs_[i]);
    if (!step.needs(i)) continue;
    Tensor& sum = cotangents_[inputs[i].node];
    Accumulate(sum, std::move(cotangent));
    if (CarriesError(sum)) return sum;
  }
  return {};
}

void BackwardPass::Announce(const Tape::Entry& visited) {
  const OriginScope named({.function = function_});
  for (const StepValue& input : tape_.ValuesOf(visited).first(visited.num_inputs)) {
    if (input.node == Tape::kNone || needs_[input.node] != kAsSource) continue;
    Awaiting& awaiting = awaiting_[input.node];
    if (--awaiting.uses == 0 && cotangents_[input.node].defined())
      observer_->OnGradient(awaiting.source, cotangents_[input.node]);
  }
}

Tensor BackwardPass::Collect(absl::Span<const Tensor> sources, Unconnected unconnected, absl::Span<Tensor> gradients) {
  PublicCall call(function_);
  for (size_t i = 0; i < sources.size(); ++i) {
    const Tensor& gradient = cotangents_[tape_.NodeOf(sources[i])];
    if (!gradient.defined() && unconnected == Unconnected::kError) {
      return call.Refuse("source ", i, ", ", sources[i], ", has no effect on the result");
    }
    gradients[i] = gradient.defined() || unconnected == Unconnected::kUndefined ? gradient : ZerosLike(sources[i]);
    call.Allow(gradients[i]);
  }
  return call.error();
}

}  // namespace internal

absl::Status Tape::ComputeGradient(const TapeList& targets, const TapeList& sources, absl::Span<Tensor> gradients,
                                   const ComputeGradientOptions& options) {
  const Tensor failure =
      internal::BackwardPass("ComputeGradient", *this).Run(targets.items(), sources.items(), options, gradients);
  return failure.defined() ? failure.status() : absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Tape::ComputeGradient(const TapeList& targets, const TapeList& sources,
                                                          const ComputeGradientOptions& options) {
  std::vector<Tensor> gradients(sources.items().size());
  SPOOL_RETURN_IF_ERROR(ComputeGradient(targets, sources, absl::MakeSpan(gradients), options));
  return gradients;
}

}  // namespace spool
