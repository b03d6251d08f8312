#include <spool/graph/control/batched_regions.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/cast.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/transforms/vmap_context.h>

#include <algorithm>

namespace spool::internal {
namespace {

constexpr int kNoKey = -1;

// Also fills in which results turn out to be batched.
FunctionPtr TraceBatched(PublicCall& call, const VmapContext& outer, uint64_t stream, const FunctionPtr& function,
                         const Mask& inputs, std::vector<bool>& outputs) {
  Specs specs = ArgumentsOf(function);
  for (size_t i = 0; i < specs.size(); ++i) {
    if (inputs[i]) specs[i].shape = Shape(outer.size()).Then(specs[i].shape);
    call.Check(CheckShape(specs[i].shape));
  }
  return TraceFunction(call, "batched", specs, [&](absl::Span<Tensor> batches) {
    VmapContext vmap(&CurrentContext(), outer, stream);
    for (size_t i = 0; i < batches.size(); ++i) {
      if (inputs[i]) batches[i] = vmap.Wrap(std::move(batches[i]));
    }
    const ContextScope scope(vmap);
    TensorList results = Results(function, batches);
    outputs.assign(results.size(), false);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* batched = TrackedBy<BatchedHandle>(vmap.trace(), results[i]);
      outputs[i] = batched != nullptr;
      if (batched != nullptr) results[i] = batched->value();
    }
    return results;
  });
}

// For each result of `function`, the position of the input that it comes from by nothing but draws, or kNoKey.
std::vector<int> KeySources(const FunctionPtr& function) {
  const Graph& graph = GraphOf(function);
  std::vector<int> sources(graph.values.size(), kNoKey);
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    if (graph.values[graph.inputs[i]].spec == TensorSpec{DType::kI64, 2}) sources[graph.inputs[i]] = i;
  }
  for (const GraphNode& node : graph.nodes) {
    if (node.op == &ops::kNextKey || node.op == &ops::kStopGradient || node.op == &ops::kBarrier ||
        node.op == &ops::kMaximum) {
      if (sources[node.inputs[0]] == sources[node.inputs.back()]) sources[node.outputs[0]] = sources[node.inputs[0]];
    } else if (node.op->regions != nullptr && node.op->regions->pure && Draws(*node.op, Attrs(node.attrs))) {
      const bool branches = node.op == &ops::kCond;
      const std::vector<int> inner = KeySources(node.attr(attr::kFunction));
      const std::vector<int> other = branches ? KeySources(node.attr(attr::kOtherwise)) : inner;
      for (int i = 0; i < std::ssize(inner); ++i) {
        if (inner[i] == kNoKey || inner[i] != other[i] || (!branches && inner[i] != i)) continue;
        sources[node.outputs[i]] = sources[node.inputs[inner[i] + int{branches}]];
      }
    }
  }
  std::vector<int> of_results;
  for (const ValueId output : graph.outputs) of_results.push_back(sources[output]);
  return of_results;
}

}  // namespace

Mask BatchedInputs(const BatchedOp& op) {
  Mask mask;
  for (int i = 0; i < op.num_inputs(); ++i) mask.push_back(op.batched(i));
  return mask;
}

TensorList InputsOf(const BatchedOp& op, const Mask& mask) {
  TensorList inputs;
  for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(mask[i] ? op.Expanded(i) : op.input(i));
  return inputs;
}

TensorList InputsOf(const BatchedOp& op) { return InputsOf(op, BatchedInputs(op)); }

FunctionPtr BatchFunction(PublicCall& call, const BatchedOp& op, const FunctionPtr& function, const Mask& inputs,
                          Mask& outputs, int branch) {
  if (call.failed()) return nullptr;
  const auto& outer = *cast<VmapContext>(&op.context());
  constexpr uint64_t kScrambler = 0x9E3779B97F4A7C15;
  const bool own_stream = branch != 0 && function->draws() && !op.same_draws();
  const uint64_t stream = own_stream ? (2 * outer.stream() + branch) * kScrambler : outer.stream();
  BatchedFunctions::Result& known = outer.functions().known[{function, stream, {inputs.begin(), inputs.end()}}];
  if (known.function == nullptr) known.function = TraceBatched(call, outer, stream, function, inputs, known.batched);
  if (call.failed()) return nullptr;

  Mask to_expand;
  for (size_t i = 0; i < outputs.size(); ++i) {
    to_expand.push_back(outputs[i] && !known.batched[i]);
    if (known.batched[i]) outputs[i] = true;
  }
  if (std::ranges::count(to_expand, true) == 0) return known.function;
  return TraceFunction(call, "batched", ArgumentsOf(known.function), [&](absl::Span<Tensor> batches) {
    TensorList results = Results(known.function, batches);
    for (size_t i = 0; i < results.size(); ++i) {
      if (to_expand[i]) results[i] = BroadcastTo(results[i], Shape(op.size()).Then(results[i].shape()));
    }
    return results;
  });
}

FunctionPtr BatchBody(PublicCall& call, const BatchedOp& op, const FunctionPtr& body, size_t carried, Mask& inputs,
                      Mask& outputs) {
  // A carried value that starts out shared may come to differ, and make others differ in the step after.
  while (true) {
    std::copy_n(inputs.begin(), carried, outputs.begin());
    FunctionPtr batched = BatchFunction(call, op, body, inputs, outputs);
    if (std::equal(inputs.begin(), inputs.begin() + static_cast<int64_t>(carried), outputs.begin())) return batched;
    std::copy_n(outputs.begin(), carried, inputs.begin());
  }
}

Mask SharedKeys(const FunctionPtr& function, const Mask& batched_inputs) {
  Mask keys;
  for (const int source : KeySources(function)) keys.push_back(source == std::ssize(keys) && !batched_inputs[source]);
  return keys;
}

Tensor ChooseExamples(const Tensor& active, const Tensor& a, const Tensor& b) {
  return Where(Reshape(active, Shape::Filled(std::max(a.rank(), 1), 1).With(0, active.size())), a, b);
}

TensorList WithActiveInputs(const Tensor& active, TensorSpan inputs, const Mask& batched) {
  TensorList given = Joined({inputs});
  if (active.size() == 0) return given;
  const Tensor first_active = ArgMax(Cast(active, DType::kI32), 0, {.keep_dims = true});
  for (size_t i = 0; i < given.size(); ++i) {
    if (batched[i]) given[i] = ChooseExamples(active, inputs[i], Take(StopGradient(inputs[i]), first_active));
  }
  return given;
}

bool SetOutputs(const BatchedOp& op, TensorSpan results, const Mask& batched, absl::Span<Tensor> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = results[i];
    if (!batched[i]) op.MarkShared(static_cast<int>(i));
  }
  return true;
}

}  // namespace spool::internal
