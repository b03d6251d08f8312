// The forward function runs as ordinary code, on inputs that no derivative tracks. One op then ties its results to
// the real inputs.
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/gradients/chain_rule.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/transforms/custom_gradient.h>
#include <spool/transforms/vmap.h>

#include <algorithm>

namespace spool {
namespace internal {
namespace {

constexpr char kCustomName[] = "CustomGradient";

absl::Status ResultShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const int first = op.num_inputs() - static_cast<int>(outputs.size());
  const FunctionPtr& pullback = op.attr(attr::kFunction);
  if (pullback == nullptr || pullback->num_outputs() != first ||
      pullback->num_inputs() != op.num_inputs() + std::ssize(outputs)) {
    return Invalid("the inputs or results do not fit its function");
  }
  for (int i = first; i < op.num_inputs(); ++i) outputs[i - first] = op.input(i).spec();
  return absl::OkStatus();
}

void PassResults(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const int first = op.num_inputs() - static_cast<int>(outputs.size());
  for (int i = first; i < op.num_inputs(); ++i) outputs[i - first] = StopGradient(op.input(i));
}

void CallPullback(const Step& s, absl::Span<Tensor> cotangents) {
  const int inputs = s.num_inputs() - s.num_outputs();
  for (int i = inputs; i < s.num_inputs(); ++i) {
    if (!s.needs(i)) continue;
    cotangents[i] = PublicCall(kCustomName)
                        .Refuse(
                            "the forward function uses a tensor or variable that is being differentiated, and is not "
                            "one of its arguments; "
                            "pass it as one, or through StopGradient");
    return;
  }
  TensorList arguments;
  for (int i = 0; i < inputs; ++i) arguments.push_back(s.input(i));
  for (int i = 0; i < s.num_outputs(); ++i) arguments.push_back(s.output(i));
  for (int i = 0; i < s.num_outputs(); ++i) arguments.push_back(s.g(i));
  s.attr(attr::kFunction)->Call(arguments, cotangents.first(inputs));
}

bool BatchPullback(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const FunctionPtr& single = op.attr(attr::kFunction);
  const auto batched = [single](absl::Span<const Tensor> arguments, absl::Span<Tensor> cotangents) {
    const auto of_one = [&](absl::Span<Tensor> example) {
      TensorList results(cotangents.size());
      single->Call(example, absl::MakeSpan(results));
      return results;
    };
    const TensorList results = FlatVmap(kCustomName, of_one, arguments, {});
    std::copy(results.begin(), results.end(), cotangents.begin());
  };
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) call.Add(op.Expanded(i));
  call.Set(attr::kFunction, MakeFunction(kCustomName, single->num_inputs(), single->num_outputs(), batched))
      .Run(outputs);
  return true;
}

constexpr GradientRule kCustomRule = GradientRule::Jointly(Reads::kInputs | Reads::kOutput, CallPullback);

}  // namespace

TensorList Detached(absl::Span<const Tensor> inputs) {
  const PublicCall call(kCustomName);
  TensorList constants;
  for (const Tensor& input : inputs) constants.push_back(StopGradient(input));
  return constants;
}

TensorList AttachGradient(absl::Span<const Tensor> inputs, absl::Span<const Tensor> results, FlatPullback pullback) {
  const size_t in = inputs.size();
  const size_t out = results.size();
  auto body = [in, out, pullback = std::move(pullback)](absl::Span<const Tensor> arguments,
                                                        absl::Span<Tensor> cotangents) {
    TensorList copies(arguments.begin(), arguments.end());
    const absl::Span<Tensor> all = absl::MakeSpan(copies);
    const TensorList given = pullback(all.first(in), all.subspan(in, out), all.last(out));
    PublicCall call(kCustomName);
    if (given.size() != in) {
      call.Refuse("the backward function gave ", given.size(), " tensors for ", in, " in the arguments");
    }
    for (size_t i = 0; i < in; ++i) {
      cotangents[i] =
          call.failed() ? call.error() : FitCotangent(kCustomName, static_cast<int>(i), arguments[i].spec(), given[i]);
    }
  };
  TensorList outputs(out);
  OpCall(ops::kCustomGradient)
      .AddAll(inputs)
      .AddAll(results)
      .Set(attr::kFunction,
           MakeFunction(kCustomName, static_cast<int>(in + 2 * out), static_cast<int>(in), std::move(body)))
      .Run(absl::MakeSpan(outputs));
  return outputs;
}

}  // namespace internal

constinit const OpDef ops::kCustomGradient{.name = internal::kCustomName,
                                           .inputs = {0, Arity::kAny},
                                           .outputs = OpDef::kAnyOutputs,
                                           .attrs = {&attr::kFunction},
                                           .shape_rule = internal::ResultShapes,
                                           .decomposition = internal::PassResults,
                                           .gradient = &internal::kCustomRule,
                                           .batching = internal::BatchPullback,
                                           .takes_complex = true};

}  // namespace spool
