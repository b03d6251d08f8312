#include <spool/abstract/cancellation.h>
#include <spool/gradients/rule.h>
#include <spool/graph/control/closure.h>
#include <spool/graph/control/loop_checks.h>
#include <spool/graph/control_flow.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/create.h>
#include <spool/ops/reduce.h>
#include <spool/transforms/jvp.h>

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
  while (!call.failed()) {
    if (CancellationRequested()) return call.Fail(WasCancelled()), false;
    const std::optional<bool> holds = ReadPredicate(call, CallBack(call, condition, values)[0]);
    if (holds != true) return holds.has_value();
    TensorList next = CallBack(call, body, values);
    if (const absl::Status status = CheckCarried(specs, SpecsOf(next)); !status.ok()) call.Fail(status);
    std::ranges::move(next, values.begin());
  }
  return false;
}

void RunWhile(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  PublicCall call(kWhileName);
  const auto calling = [&](const Attr<FunctionPtr>& key) {
    return [&](absl::Span<Tensor> values) { return Results(op.attr(key), values); };
  };
  TensorList values = InputsOf(op);
  if (!Iterate(call, calling(attr::kCondition), calling(attr::kFunction), outputs.size(), values)) {
    call.Refuse("cannot read its condition");
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = call.failed() ? call.error() : values[i];
}

void RefuseReverse(const Step& s, absl::Span<Tensor> cotangents) {
  std::ranges::fill(cotangents, PublicCall(s.def().name)
                                    .Refuse("a traced or batched While has no reverse derivative, since its length is "
                                            "not known. Use Jvp, or a Scan over enough steps with a Cond in it"));
}

// Runs the loop again, with a tangent beside each floating value.
void PushWhile(const Step& s, TensorSpan input_tangents, absl::Span<Tensor> tangents) {
  PublicCall call(kWhileName);
  const size_t carried = tangents.size();
  const TensorList values = InputsOf(s);
  Mask floating;
  TensorList directions;
  for (size_t i = 0; i < values.size(); ++i) {
    floating.push_back(IsFloating(values[i].dtype()));
    if (floating[i]) directions.push_back(input_tangents[i].defined() ? input_tangents[i] : ZerosLike(values[i]));
  }
  const size_t carried_directions =
      std::count(floating.begin(), floating.begin() + static_cast<int64_t>(carried), true);
  const Parts value_parts(values, {carried});
  const Parts direction_parts(directions, {carried_directions});
  const TensorList inputs = Joined({value_parts[0], direction_parts[0], value_parts[1], direction_parts[1]});
  const auto split = [&](TensorSpan all) { return Parts(all, {carried, carried_directions, value_parts[1].size()}); };

  const FunctionPtr condition = TraceFunction(call, "condition", SpecsOf(inputs), [&](absl::Span<Tensor> all) {
    return Results(s.attr(attr::kCondition), Joined({split(all)[0], split(all)[2]}));
  });
  const FunctionPtr body = TraceFunction(call, "pushforward", SpecsOf(inputs), [&](absl::Span<Tensor> all) {
    const Parts parts = split(all);
    const TensorList primals = Joined({parts[0], parts[2]});
    const auto of_floating = [&](absl::Span<Tensor> duals) {
      TensorList arguments = primals;
      ScatterByMask(duals, floating, 0, floating.size(), absl::MakeSpan(arguments));
      return Results(s.attr(attr::kFunction), arguments);
    };
    const auto next =
        FlatJvp(kWhileName, of_floating, GatherByMask(primals, floating), Joined({parts[1], parts[3]}), {s.registry()});
    return Joined({next.value, GatherByMask(next.tangent, floating)});
  });
  const TensorList results = RunWhile(call, condition, body, inputs, carried + carried_directions);
  ScatterByMask(TensorSpan(results).subspan(carried), floating, 0, carried, tangents);
}

bool BatchWhile(const BatchedOp& op, absl::Span<Tensor> outputs) {
  PublicCall call(kWhileName);
  const FunctionPtr& condition = op.attr(attr::kCondition);
  const FunctionPtr& body = op.attr(attr::kFunction);
  const size_t carried = outputs.size();
  Mask inputs = BatchedInputs(op);
  Mask batched(carried);
  Mask lengths_differ(1);
  FunctionPtr batched_body = BatchBody(call, op, body, carried, inputs, batched);
  FunctionPtr batched_condition = BatchFunction(call, op, condition, inputs, lengths_differ);
  if (lengths_differ[0] && !call.failed()) {
    // The loop goes on until the last example is done, and each keeps the carry that it ended with.
    const FunctionPtr guarded = TraceFunction(call, "guarded", ArgumentsOf(body), [&](absl::Span<Tensor> values) {
      const Tensor goes_on = Results(condition, values)[0];
      return Choose(goes_on, Results(body, values), values.first(carried));
    });
    batched_body = BatchBody(call, op, guarded, carried, inputs, batched);
    const FunctionPtr each = BatchFunction(call, op, condition, inputs, lengths_differ);
    batched_condition =
        TraceFunction(call, "any", call.failed() ? Specs() : ArgumentsOf(each),
                      [&](absl::Span<Tensor> values) { return TensorList{Any(Results(each, values)[0])}; });
  }
  return SetOutputs(op, RunWhile(call, batched_condition, batched_body, InputsOf(op, inputs), carried), batched,
                    outputs);
}

constexpr GradientRule kWhileRule = GradientRule::Jointly(Reads::kNothing, RefuseReverse).WithForward(PushWhile);

}  // namespace

TensorList FlatWhile(FlatFunction condition, FlatFunction body, absl::Span<const Tensor> initial) {
  PublicCall call(kWhileName);
  for (const Tensor& value : initial) call.Require(value);
  TensorList values = Joined({initial});
  if (!Tracing() && Iterate(call, condition, body, values.size(), values)) return values;
  if (call.failed()) return TensorList(values.size(), call.error());

  Closures functions(call);
  const Specs specs = SpecsOf(values);
  if (const absl::Status status = CheckPredicate(functions.Add(condition, specs)[0]); !status.ok()) call.Fail(status);
  if (functions.state_size() > 0) call.Refuse("the condition must not change variables or draw random numbers");
  if (const absl::Status status = CheckCarried(specs, functions.Add(body, specs)); !status.ok()) call.Fail(status);
  const FunctionPtr with_state = functions.Pure(0, "condition");
  const FunctionPtr pure_condition =
      TraceFunction(call, "condition", call.failed() ? Specs() : ArgumentsOf(with_state),
                    [&](absl::Span<Tensor> all) { return TensorList{Results(with_state, all).back()}; });
  const FunctionPtr pure_body = functions.Pure(1, "body");
  return functions.Commit(
      RunWhile(call, pure_condition, pure_body, functions.Inputs(values), functions.state_size() + values.size()));
}

}  // namespace internal

constinit const OpDef ops::kWhile{.name = internal::kWhileName,
                                  .inputs = {0, Arity::kAny},
                                  .outputs = OpDef::kAnyOutputs,
                                  .attrs = {&attr::kCondition, &attr::kFunction},
                                  .shape_rule = internal::WhileShapes,
                                  .decomposition = internal::RunWhile,
                                  .gradient = &internal::kWhileRule,
                                  .batching = internal::BatchWhile};

}  // namespace spool
