#include <spool/abstract/execution/public_call.h>
#include <spool/ops/layout.h>
#include <spool/transforms/vmap.h>
#include <spool/transforms/vmap_context.h>

namespace spool::internal {
namespace {

void CheckCount(PublicCall& call, const char* option, const Axes& axes, size_t count, const char* things) {
  if (axes.size() == 1 || (axes.size() == static_cast<int>(count) && !axes.overflowed())) return;
  call.Refuse(option, " has ", axes.size(), " entries, but there are ", count, " ", things);
}

int64_t Entry(const Axes& axes, size_t i) { return axes[axes.size() == 1 ? 0 : static_cast<int64_t>(i)]; }

struct Batch {
  // With the examples on the first axis. Undefined for an input that they share.
  TensorList inputs;
  int64_t size = 0;
  Tensor failure;
};

Batch Prepare(const char* function, absl::Span<const Tensor> inputs, const VmapOptions& options,
              absl::Span<const int> arguments, int num_arguments) {
  PublicCall call(function);
  CheckCount(call, "in_axes", options.in_axes, num_arguments, "arguments");
  Batch batch;
  batch.inputs.resize(inputs.size());
  std::optional<int64_t> size = options.size;
  for (size_t i = 0; i < inputs.size() && !call.failed(); ++i) {
    const Tensor& input = inputs[i];
    const int64_t axis = Entry(options.in_axes, arguments.empty() ? 0 : arguments[i]);
    if (axis == kUnbatched) continue;
    call.Require(input);
    if (input.rank() == 0) call.Refuse("cannot map over ", input, ", which has no axes; mark it kUnbatched in in_axes");
    const int64_t examples = input.dim(call.Axis(input, axis));
    if (examples != size.value_or(examples)) {
      call.Refuse("axis ", axis, " of ", input, " has ", examples, " examples, not ", *size);
    }
    size = examples;
    if (!call.failed()) batch.inputs[i] = MoveAxis(WithoutLeftovers(input), axis, 0);
  }
  if (size.value_or(-1) < 0) call.Refuse("needs a batched argument, or a `size` that is not negative");
  batch.size = size.value_or(0);
  batch.failure = call.error();
  return batch;
}

Tensor Unwrap(PublicCall& call, const VmapContext& context, const Tensor& output, int64_t axis) {
  if (!output.defined() || CarriesError(output)) return output;
  const auto* batched = TrackedBy<BatchedHandle>(context.trace(), output);
  if (axis == kUnbatched) {
    return batched == nullptr ? output
                              : call.Refuse("out_axes says kUnbatched, but ", output, " differs for each example");
  }
  return MoveAxis(
      batched != nullptr ? batched->value() : BroadcastTo(output, Shape(context.size()).Then(output.shape())), 0, axis);
}

}  // namespace

TensorList FlatVmap(const char* function, FlatFunction f, absl::Span<const Tensor> inputs, const VmapOptions& options,
                    absl::Span<const int> arguments, int num_arguments) {
  Batch batch = Prepare(function, inputs, options, arguments, num_arguments);
  VmapContext context(&CurrentContext(), batch.failure.defined() ? 0 : batch.size, options.same_draws);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& input = batch.inputs[i];
    input = batch.failure.defined() ? batch.failure : (input.defined() ? context.Wrap(input) : inputs[i]);
  }
  TensorList outputs;
  {
    const ContextScope scope(context);
    outputs = f(absl::MakeSpan(batch.inputs));
  }
  PublicCall call(function);
  call.Allow(batch.failure);
  CheckCount(call, "out_axes", options.out_axes, outputs.size(), "tensors in the result");
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] =
        call.failed() ? call.error() : Unwrap(call, context, WithoutLeftovers(outputs[i]), Entry(options.out_axes, i));
  }
  return outputs;
}

}  // namespace spool::internal
