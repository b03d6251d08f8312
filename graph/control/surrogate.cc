#include <spool/gradients/rule.h>
#include <spool/graph/control/batched_regions.h>
#include <spool/graph/control/surrogate.h>
#include <spool/graph/graph_ops.h>
#include <spool/transforms/vmap.h>

#include <algorithm>

namespace spool {
namespace internal {
namespace {

constexpr char kSurrogateName[] = "Surrogate";

absl::Status SurrogateShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const FunctionPtr& function = op.attr(attr::kFunction);
  if (function == nullptr || function->num_outputs() != std::ssize(outputs) ||
      function->num_inputs() + function->num_outputs() != op.num_inputs()) {
    return Invalid("the inputs or results do not fit its function");
  }
  for (int i = 0; i < function->num_outputs(); ++i) outputs[i] = op.input(function->num_inputs() + i).spec();
  return absl::OkStatus();
}

void PassLastInputs(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const int first = op.num_inputs() - static_cast<int>(outputs.size());
  for (int i = first; i < op.num_inputs(); ++i) outputs[i - first] = op.input(i);
}

TensorList SurrogateArguments(const Step& s) {
  TensorList arguments = InputsOf(s);
  arguments.resize(s.num_inputs() - s.num_outputs());
  return arguments;
}

void PullSurrogate(const Step& s, absl::Span<Tensor> cotangents) {
  std::ranges::move(
      PullThrough(s.attr(attr::kFunction), SurrogateArguments(s), NeedsOf(s), CotangentsOf(s), s.registry()),
      cotangents.begin());
}

void PushSurrogate(const Step& s, TensorSpan of_inputs, absl::Span<Tensor> tangents) {
  const TensorList arguments = SurrogateArguments(s);
  std::ranges::move(
      PushThrough(s.attr(attr::kFunction), arguments, of_inputs.first(arguments.size()), s.registry()).tangent,
      tangents.begin());
}

bool BatchSurrogate(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const FunctionPtr& single = op.attr(attr::kFunction);
  Mask batched = BatchedInputs(op);
  std::fill(batched.begin() + single->num_inputs(), batched.end(), true);
  const TensorList inputs = InputsOf(op, batched);
  const Parts parts(inputs, {static_cast<size_t>(single->num_inputs())});
  const auto on_batch = [single, batched, size = op.size()](TensorSpan arguments) {
    const auto on_example = [&](absl::Span<Tensor> example) {
      TensorList all = Joined({arguments});
      ScatterByMask(example, batched, 0, all.size(), absl::MakeSpan(all));
      return Results(single, all);
    };
    return FlatVmap(kSurrogateName, on_example, GatherByMask(arguments, batched), {.size = size});
  };
  std::ranges::move(WithSurrogate(parts[0], parts[1], on_batch), outputs.begin());
  return true;
}

constexpr GradientRule kSurrogateRule = GradientRule::Jointly(Reads::kInputs, PullSurrogate).WithForward(PushSurrogate);

}  // namespace

TensorList WithSurrogate(TensorSpan arguments, TensorSpan results, std::function<TensorList(TensorSpan)> surrogate) {
  auto body = [surrogate = std::move(surrogate)](TensorSpan given, absl::Span<Tensor> outputs) {
    std::ranges::move(surrogate(given), outputs.begin());
  };
  TensorList outputs(results.size());
  OpCall(ops::kSurrogate)
      .AddAll(arguments)
      .AddAll(results)
      .Set(attr::kFunction, MakeFunction(kSurrogateName, static_cast<int>(arguments.size()),
                                         static_cast<int>(results.size()), std::move(body)))
      .Run(absl::MakeSpan(outputs));
  return outputs;
}

}  // namespace internal

constinit const OpDef ops::kSurrogate{.name = internal::kSurrogateName,
                                      .inputs = {0, Arity::kAny},
                                      .outputs = OpDef::kAnyOutputs,
                                      .attrs = {&attr::kFunction},
                                      .shape_rule = internal::SurrogateShapes,
                                      .decomposition = internal::PassLastInputs,
                                      .gradient = &internal::kSurrogateRule,
                                      .batching = internal::BatchSurrogate,
                                      .takes_complex = true};

}  // namespace spool
