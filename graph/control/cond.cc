#include <spool/gradients/rule.h>
#include <spool/graph/control/batched_regions.h>
#include <spool/graph/control/closure.h>
#include <spool/graph/control/loop_checks.h>
#include <spool/graph/control_flow.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>

#include <algorithm>

namespace spool {
namespace internal {
namespace {

constexpr char kCondName[] = "Cond";

// The first input is the predicate.
TensorList RunCond(PublicCall& call, const FunctionPtr& if_true, const FunctionPtr& if_false, TensorSpan inputs,
                   size_t count) {
  return RunUnlessFailed(
      call, OpCall(ops::kCond).AddAll(inputs).Set(attr::kFunction, if_true).Set(attr::kOtherwise, if_false), count);
}

absl::Status CheckAlike(absl::Span<const TensorSpec> a, absl::Span<const TensorSpec> b) {
  const auto [one, other] = std::ranges::mismatch(a, b);
  if (one == a.end() || other == b.end()) return absl::OkStatus();
  return Invalid("one branch gives ", *one, " where the other gives ", *other);
}

absl::Status CondShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  SPOOL_RETURN_IF_ERROR(CheckPredicate(op.input(0).spec()));
  const Specs operands = SpecsOf(TensorSpan(InputsOf(op)).subspan(1));
  Specs otherwise(outputs.size());
  SPOOL_RETURN_IF_ERROR(ResultsOf(op.attr(attr::kFunction), operands, outputs));
  SPOOL_RETURN_IF_ERROR(ResultsOf(op.attr(attr::kOtherwise), operands, absl::MakeSpan(otherwise)));
  return CheckAlike(outputs, otherwise);
}

void Branch(Attrs attrs, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs, RegionCall call) {
  std::ranges::move(FlatCond(inputs[0], Calling(call, attrs, attr::kFunction), Calling(call, attrs, attr::kOtherwise),
                             Taken(inputs.subspan(1))),
                    outputs.begin());
}

// The gradient of a branch is a branch between the gradients.
void PullBranch(const Step& s, absl::Span<Tensor> cotangents) {
  PublicCall call(kCondName);
  Mask reached = ReachedInputs(s.attr(attr::kFunction), SeededOutputs(s));
  const Mask otherwise = ReachedInputs(s.attr(attr::kOtherwise), SeededOutputs(s));
  for (size_t i = 0; i < reached.size(); ++i) reached[i] = reached[i] || otherwise[i];
  const Mask needs = NeedsOf(s);
  const Mask wanted(needs.begin() + 1, needs.end());
  const TensorList inputs = Joined({InputsOf(s), CotangentsOf(s)});
  const auto pullback = [&](const Attr<FunctionPtr>& branch) {
    return TraceFunction(call, "pullback", SpecsOf(TensorSpan(inputs).subspan(1)), [&](absl::Span<Tensor> arguments) {
      const Parts parts(arguments, {wanted.size()});
      return GatherByMask(PullThrough(s.attr(branch), parts[0], wanted, parts[1], s.registry()), wanted);
    });
  };
  const FunctionPtr if_true = pullback(attr::kFunction);
  ScatterByMask(RunCond(call, if_true, pullback(attr::kOtherwise), inputs, std::ranges::count(wanted, true)), needs, 0,
                needs.size(), cotangents);
  DropUnreached(reached, cotangents.subspan(1));
}

void PushBranch(const Step& s, TensorSpan of_inputs, absl::Span<Tensor> tangents) {
  const TensorList inputs = InputsOf(s);
  const auto pushforward = [&](const Attr<FunctionPtr>& branch) {
    return [&](absl::Span<Tensor>) {
      return PushThrough(s.attr(branch), TensorSpan(inputs).subspan(1), of_inputs.subspan(1), s.registry()).tangent;
    };
  };
  std::ranges::move(FlatCond(inputs[0], pushforward(attr::kFunction), pushforward(attr::kOtherwise), {}),
                    tangents.begin());
}

// Where the predicate differs between the examples, each branch that any takes runs on all, and each keeps its own.
bool BatchBothBranches(PublicCall& call, const BatchedOp& op, const Mask& operands, absl::Span<Tensor> outputs) {
  const Mask keys_if_true = SharedKeys(op.attr(attr::kFunction), operands);
  const Mask keys_if_false = SharedKeys(op.attr(attr::kOtherwise), operands);
  Mask batched;
  for (size_t i = 0; i < outputs.size(); ++i) batched.push_back(!keys_if_true[i] || !keys_if_false[i]);
  const FunctionPtr if_true = BatchFunction(call, op, op.attr(attr::kFunction), operands, batched, /*branch=*/1);
  const FunctionPtr if_false = BatchFunction(call, op, op.attr(attr::kOtherwise), operands, batched, /*branch=*/2);
  if (call.failed()) return SetOutputs(op, TensorList(outputs.size(), call.error()), batched, outputs);

  const auto results_for = [&](const Tensor& active, const FunctionPtr& branch) {
    const auto run = [&](absl::Span<Tensor> all) {
      return Results(branch, WithActiveInputs(all[0], all.subspan(1), operands));
    };
    const auto skip = [&](absl::Span<Tensor> all) {
      const TensorDeviceScope placed(all[0]);
      TensorList results;
      for (const TensorSpec& spec : SpecsOf(GraphOf(branch), GraphOf(branch).outputs)) {
        results.push_back(batched[results.size()] ? Zeros(spec.shape, spec.dtype) : all[1 + results.size()]);
      }
      return results;
    };
    TensorList inputs = InputsOf(op);
    inputs[0] = active;
    return FlatCond(Any(active), run, skip, std::move(inputs));
  };
  const Tensor holds = Reshape(op.input(0), {op.size()});
  TensorList results = results_for(holds, if_true);
  const TensorList others = results_for(!holds, if_false);
  for (size_t i = 0; i < results.size(); ++i) {
    // A generator goes on from where the branch that drew more left it.
    results[i] = batched[i] ? ChooseExamples(holds, results[i], others[i]) : Maximum(results[i], others[i]);
  }
  return SetOutputs(op, results, batched, outputs);
}

bool BatchBranch(const BatchedOp& op, absl::Span<Tensor> outputs) {
  PublicCall call(kCondName);
  const Mask inputs = BatchedInputs(op);
  const Mask operands(inputs.begin() + 1, inputs.end());
  if (op.batched(0)) return BatchBothBranches(call, op, operands, outputs);

  // A result that differs between examples in either branch must have the batch axis in both.
  Mask batched(outputs.size());
  BatchFunction(call, op, op.attr(attr::kFunction), operands, batched);
  const FunctionPtr if_false = BatchFunction(call, op, op.attr(attr::kOtherwise), operands, batched);
  const FunctionPtr if_true = BatchFunction(call, op, op.attr(attr::kFunction), operands, batched);
  return SetOutputs(op, RunCond(call, if_true, if_false, InputsOf(op), outputs.size()), batched, outputs);
}

constexpr GradientRule kCondRule = GradientRule::Jointly(Reads::kInputs, PullBranch).WithForward(PushBranch);
constexpr Regions kCondRegions{Branch};

}  // namespace

TensorList FlatCond(const Tensor& predicate, FlatFunction if_true, FlatFunction if_false, TensorList operands) {
  PublicCall call(kCondName);
  if (const std::optional<bool> holds = ReadPredicate(call, predicate)) {
    return CallBack(call, *holds ? if_true : if_false, std::move(operands));
  }
  for (const Tensor& operand : operands) call.Require(operand);
  Closures branches(call);
  const Specs results = branches.Add(if_true, operands);
  call.Check(CheckAlike(results, branches.Add(if_false, operands)));
  if (!branches.flags(0).AgreesWith(branches.flags(1))) {
    call.Refuse(
        "its branches leave a flag, such as a module's training mode, set differently, which a trace cannot follow");
  }
  if (!call.failed()) branches.flags(0).ApplyWrites();
  const FunctionPtr first = branches.Pure(0, "if_true");
  const FunctionPtr second = branches.Pure(1, "if_false");
  return branches.Commit(RunCond(call, first, second, Joined({{predicate}, branches.Inputs(operands)}),
                                 branches.state_size() + results.size()));
}

}  // namespace internal

constinit const OpDef ops::kCond{.name = internal::kCondName,
                                 .inputs = {1, Arity::kAny},
                                 .outputs = OpDef::kAnyOutputs,
                                 .attrs = {&attr::kFunction, &attr::kOtherwise},
                                 .shape_rule = internal::CondShapes,
                                 .decomposition = internal::DecomposeRegions,
                                 .gradient = &internal::kCondRule,
                                 .batching = internal::BatchBranch,
                                 .regions = &internal::kCondRegions,
                                 .takes_complex = true};

}  // namespace spool
