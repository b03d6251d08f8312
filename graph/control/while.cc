#include <spool/abstract/cancellation.h>
#include <spool/gradients/rule.h>
#include <spool/graph/control/batched_regions.h>
#include <spool/graph/control/closure.h>
#include <spool/graph/control/loop_checks.h>
#include <spool/graph/control/while_pullback.h>
#include <spool/graph/control_flow.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/reduce.h>

#include <algorithm>

namespace spool {
namespace internal {
namespace {

constexpr char kWhileName[] = "While";

// There are as many results as carried inputs.
TensorList RunWhile(PublicCall& call, const FunctionPtr& condition, const FunctionPtr& body, TensorSpan inputs,
                    size_t carried) {
  return RunUnlessFailed(
      call, OpCall(ops::kWhile).AddAll(inputs).Set(attr::kCondition, condition).Set(attr::kFunction, body), carried);
}

absl::Status WhileShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  Specs inputs = SpecsOf(InputsOf(op));
  TensorSpec predicate;
  SPOOL_RETURN_IF_ERROR(ResultsOf(op.attr(attr::kCondition), inputs, {&predicate, 1}));
  SPOOL_RETURN_IF_ERROR(CheckPredicate(predicate));
  SPOOL_RETURN_IF_ERROR(ResultsOf(op.attr(attr::kFunction), inputs, outputs));
  if (outputs.size() > inputs.size()) return Invalid("the body has more results than inputs");
  inputs.resize(outputs.size());
  return CheckCarried(inputs, {outputs.begin(), outputs.end()});
}

// Advances the first `carried` of `values` for as long as the condition can be read. True if the loop has ended.
bool Iterate(PublicCall& call, FlatFunction condition, FlatFunction body, size_t carried, TensorList& values) {
  const Specs specs = SpecsOf(TensorSpan(values).first(carried));
  while (true) {
    if (CancellationRequested()) call.Fail(WasCancelled());
    if (call.failed()) return false;
    const std::optional<bool> holds = ReadPredicate(call, CallBack(call, condition, values)[0]);
    if (holds != true) return holds.has_value();
    // The body may write over the carry that it is given.
    TensorList arguments = values;
    std::fill_n(values.begin(), carried, Tensor());
    TensorList next = CallBack(call, body, std::move(arguments));
    call.Check(CheckCarried(specs, SpecsOf(next)));
    std::ranges::move(next, values.begin());
  }
}

// Runs the steps, or else traces the functions and runs the op. Both take `values`, and the body gives the first
// `carried`.
TensorList LoopOver(FlatFunction condition, FlatFunction body, size_t carried, TensorList values) {
  PublicCall call(kWhileName);
  for (const Tensor& value : values) call.Require(value);
  if (!Tracing() && Iterate(call, condition, body, carried, values))
    return Taken(absl::MakeSpan(values).first(carried));
  if (call.failed()) return TensorList(carried, call.error());

  Closures functions(call);
  call.Check(CheckPredicate(functions.Add(condition, values)[0]));
  if (functions.state_size() > 0) call.Refuse("the condition must not change variables or draw random numbers");
  call.Check(CheckCarried(SpecsOf(TensorSpan(values).first(carried)), functions.Add(body, values)));
  if (!functions.flags(0).AgreesWith({}) || !functions.flags(1).AgreesWith({})) {
    call.Refuse("its functions leave a flag, such as a module's training mode, changed, which a trace cannot follow");
  }
  const FunctionPtr with_state = functions.Pure(0, "condition");
  const FunctionPtr pure_condition =
      TraceFunction(call, "condition", call.failed() ? Specs() : ArgumentsOf(with_state),
                    [&](absl::Span<Tensor> all) { return TensorList{Results(with_state, all).back()}; });
  const FunctionPtr pure_body = functions.Pure(1, "body");
  return functions.Commit(
      RunWhile(call, pure_condition, pure_body, functions.Inputs(values), functions.state_size() + carried));
}

void CallWhile(Attrs attrs, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs, RegionCall call) {
  std::ranges::move(LoopOver(Calling(call, attrs, attr::kCondition), Calling(call, attrs, attr::kFunction),
                             outputs.size(), Taken(inputs)),
                    outputs.begin());
}

// Runs the loop again, with a tangent beside each carried value.
void PushWhile(const Step& s, TensorSpan of_inputs, absl::Span<Tensor> tangents) {
  const size_t carried = tangents.size();
  const TensorList all_inputs = InputsOf(s);
  const Parts inputs(all_inputs, {carried});
  const Parts directions(of_inputs, {carried});
  const auto condition = [&](absl::Span<Tensor> all) {
    return Results(s.attr(attr::kCondition), Joined({all.first(carried), inputs[1]}));
  };
  const auto body = [&](absl::Span<Tensor> all) {
    const auto next = PushThrough(s.attr(attr::kFunction), Joined({all.first(carried), inputs[1]}),
                                  Joined({all.last(carried), directions[1]}), s.registry());
    return Joined({next.value, next.tangent});
  };
  TensorList results = FlatWhile(condition, body, Joined({inputs[0], OrZeros(directions[0], inputs[0])}));
  std::ranges::move(absl::MakeSpan(results).last(carried), tangents.begin());
}

// The loop goes on until the last example is done, and each keeps the carry that it ended with. It carries which are
// still active, too.
TensorList LoopUntilAllEnd(const BatchedOp& op, const FunctionPtr& condition, const FunctionPtr& body,
                           const Mask& batched) {
  const size_t carried = body->num_outputs();
  const TensorList all_inputs = InputsOf(op, batched);
  const Parts inputs(all_inputs, {carried});
  const auto goes_on = [&](TensorSpan values) { return Reshape(Results(condition, values)[0], {op.size()}); };
  const auto any_active = [](absl::Span<Tensor> all) { return TensorList{Any(all[0])}; };
  const auto step = [&](absl::Span<Tensor> all) {
    const Tensor& active = all[0];
    TensorList given = WithActiveInputs(active, Joined({all.subspan(1), inputs[1]}), batched);
    TensorList next = Results(body, given);
    std::ranges::copy(next, given.begin());
    for (size_t i = 0; i < carried; ++i) {
      if (batched[i]) next[i] = ChooseExamples(active, next[i], all[1 + i]);
    }
    return Joined({{active && goes_on(given)}, next});
  };
  TensorList results = FlatWhile(any_active, step, Joined({{goes_on(all_inputs)}, inputs[0]}));
  return Taken(absl::MakeSpan(results).subspan(1));
}

bool BatchWhile(const BatchedOp& op, absl::Span<Tensor> outputs) {
  PublicCall call(kWhileName);
  const size_t carried = outputs.size();
  Mask inputs = BatchedInputs(op);
  Mask batched(carried);
  Mask lengths_differ(1);
  FunctionPtr body = BatchBody(call, op, op.attr(attr::kFunction), carried, inputs, batched);
  FunctionPtr condition = BatchFunction(call, op, op.attr(attr::kCondition), inputs, lengths_differ);
  if (lengths_differ[0] && !call.failed()) {
    const Mask keys = SharedKeys(op.attr(attr::kFunction), inputs);
    for (size_t i = 0; i < carried; ++i) inputs[i] = !keys[i];
    body = BatchBody(call, op, op.attr(attr::kFunction), carried, inputs, batched);
    condition = BatchFunction(call, op, op.attr(attr::kCondition), inputs, lengths_differ);
    if (!call.failed()) return SetOutputs(op, LoopUntilAllEnd(op, condition, body, inputs), batched, outputs);
  }
  return SetOutputs(op, RunWhile(call, condition, body, InputsOf(op, inputs), carried), batched, outputs);
}

constexpr GradientRule kWhileRule = GradientRule::Jointly(Reads::kInputs, PullWhile).WithForward(PushWhile);
constexpr Regions kWhileRegions{CallWhile};

}  // namespace

TensorList FlatWhile(FlatFunction condition, FlatFunction body, TensorList initial) {
  const size_t carried = initial.size();
  return LoopOver(condition, body, carried, std::move(initial));
}

}  // namespace internal

constinit const OpDef ops::kWhile{.name = internal::kWhileName,
                                  .inputs = {0, Arity::kAny},
                                  .outputs = OpDef::kAnyOutputs,
                                  .attrs = {&attr::kCondition, &attr::kFunction},
                                  .shape_rule = internal::WhileShapes,
                                  .decomposition = internal::DecomposeRegions,
                                  .gradient = &internal::kWhileRule,
                                  .batching = internal::BatchWhile,
                                  .regions = &internal::kWhileRegions,
                                  .takes_complex = true};

}  // namespace spool
