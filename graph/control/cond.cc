#include <spool/gradients/rule.h>
#include <spool/graph/control/closure.h>
#include <spool/graph/control/loop_checks.h>
#include <spool/graph/control_flow.h>
#include <spool/graph/graph_ops.h>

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

void Branch(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const absl::StatusOr<bool> holds = op.input(0).Item<bool>();
  if (!holds.ok()) {
    return std::fill(outputs.begin(), outputs.end(), MakeTensor<ErrorHandle>(holds.status(), /*seen=*/false));
  }
  op.attr(*holds ? attr::kFunction : attr::kOtherwise)->Call(TensorSpan(InputsOf(op)).subspan(1), outputs);
}

// The gradient of a branch is a branch between the gradients.
void PullBranch(const Step& s, absl::Span<Tensor> cotangents) {
  PublicCall call(kCondName);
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
}

bool BatchBranch(const BatchedOp& op, absl::Span<Tensor> outputs) {
  PublicCall call(kCondName);
  const FunctionPtr& if_true = op.attr(attr::kFunction);
  const FunctionPtr& if_false = op.attr(attr::kOtherwise);
  const Mask inputs = BatchedInputs(op);
  Mask batched(outputs.size());
  if (op.batched(0)) {
    Specs specs = ArgumentsOf(if_true);
    specs.insert(specs.begin(), {DType::kBool, op.shape(0)});
    const FunctionPtr both = TraceFunction(call, "both", specs, [&](absl::Span<Tensor> all) {
      const TensorList first = Results(if_true, all.subspan(1));
      return Choose(all[0], first, Results(if_false, all.subspan(1)));
    });
    const FunctionPtr function = BatchFunction(call, op, both, inputs, batched);
    return SetOutputs(op, call.failed() ? TensorList(outputs.size(), call.error()) : Results(function, InputsOf(op)),
                      batched, outputs);
  }
  // A result that differs between examples in either branch must have the batch axis in both.
  const Mask operands(inputs.begin() + 1, inputs.end());
  BatchFunction(call, op, if_true, operands, batched);
  const FunctionPtr second = BatchFunction(call, op, if_false, operands, batched);
  const FunctionPtr first = BatchFunction(call, op, if_true, operands, batched);
  return SetOutputs(op, RunCond(call, first, second, InputsOf(op), outputs.size()), batched, outputs);
}

constexpr GradientRule kCondRule = GradientRule::Jointly(Reads::kInputs, PullBranch);

}  // namespace

TensorList FlatCond(const Tensor& predicate, FlatFunction if_true, FlatFunction if_false,
                    absl::Span<const Tensor> operands) {
  PublicCall call(kCondName);
  if (const std::optional<bool> holds = ReadPredicate(call, predicate)) {
    return CallBack(call, *holds ? if_true : if_false, Joined({operands}));
  }
  for (const Tensor& operand : operands) call.Require(operand);
  Closures branches(call);
  const Specs results = branches.Add(if_true, SpecsOf(operands));
  if (const absl::Status alike = CheckAlike(results, branches.Add(if_false, SpecsOf(operands))); !alike.ok()) {
    call.Fail(alike);
  }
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
                                 .decomposition = internal::Branch,
                                 .gradient = &internal::kCondRule,
                                 .batching = internal::BatchBranch};

}  // namespace spool
