#include <spool/gradients/rule.h>
#include <spool/graph/checkpoint.h>
#include <spool/graph/control/batched_regions.h>
#include <spool/graph/control/closure.h>
#include <spool/graph/control/loop_checks.h>
#include <spool/graph/graph_ops.h>

#include <algorithm>

namespace spool {
namespace internal {
namespace {

constexpr char kCheckpointName[] = "Checkpoint";

TensorList RunCheckpoint(PublicCall& call, const FunctionPtr& function, TensorSpan inputs, size_t count) {
  return RunUnlessFailed(call, OpCall(ops::kCheckpoint).AddAll(inputs).Set(attr::kFunction, function), count);
}

void Recompute(const Step& s, absl::Span<Tensor> cotangents) {
  const Mask reached = ReachedInputs(s.attr(attr::kFunction), SeededOutputs(s));
  TensorList inputs;
  for (const Tensor& input : InputsOf(s)) inputs.push_back(OpCall(ops::kBarrier, input).Run());
  std::ranges::move(PullThrough(s.attr(attr::kFunction), inputs, NeedsOf(s), CotangentsOf(s), s.registry()),
                    cotangents.begin());
  DropUnreached(reached, cotangents);
}

// Where no transform tracks an input, there will be no gradient, and nothing to compute again.
void CallCheckpointed(Attrs attrs, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs, RegionCall call) {
  const auto f = Calling(call, attrs, attr::kFunction);
  const auto is_tracked = [](const Tensor& input) { return isa<WrapperHandle>(input.handle()); };
  const bool tracked = UnderTransform() && std::ranges::any_of(inputs, is_tracked);
  std::ranges::move(tracked ? FlatCheckpoint(f, inputs) : f(inputs), outputs.begin());
}

bool Batch(const BatchedOp& op, absl::Span<Tensor> outputs) {
  PublicCall call(kCheckpointName);
  Mask batched(outputs.size());
  const FunctionPtr function = BatchFunction(call, op, op.attr(attr::kFunction), BatchedInputs(op), batched);
  return SetOutputs(op, RunCheckpoint(call, function, InputsOf(op), outputs.size()), batched, outputs);
}

constexpr GradientRule kCheckpointRule = GradientRule::Jointly(Reads::kInputs, Recompute);
constexpr Regions kCheckpointRegions{CallCheckpointed};

}  // namespace

TensorList FlatCheckpoint(FlatFunction f, absl::Span<const Tensor> inputs) {
  PublicCall call(kCheckpointName);
  for (const Tensor& input : inputs) call.Require(input);
  Closures closure(call);
  const size_t count = closure.Add(f, inputs).size();
  if (!call.failed()) closure.flags(0).ApplyWrites();
  const FunctionPtr function = closure.Pure(0, "checkpointed");
  return closure.Commit(RunCheckpoint(call, function, closure.Inputs(inputs), closure.state_size() + count));
}

}  // namespace internal

constinit const OpDef ops::kCheckpoint{.name = internal::kCheckpointName,
                                       .op_class = OpClass::kFused,
                                       .inputs = {0, Arity::kAny},
                                       .outputs = OpDef::kAnyOutputs,
                                       .attrs = {&attr::kFunction},
                                       .shape_rule = internal::CalledShapes,
                                       .decomposition = internal::CallAttribute,
                                       .gradient = &internal::kCheckpointRule,
                                       .batching = internal::Batch,
                                       .regions = &internal::kCheckpointRegions,
                                       .takes_complex = true};

}  // namespace spool
