#include <spool/graph/control/higher_order.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/tape/recording.h>
#include <spool/transforms/vmap_context.h>

#include <algorithm>

namespace spool::internal {
namespace {

template <class List, class Get>
List Tabulated(int count, Get get) {
  List list;
  list.reserve(count);
  for (int i = 0; i < count; ++i) list.push_back(get(i));
  return list;
}

}  // namespace

Parts::Parts(TensorSpan whole, std::initializer_list<size_t> sizes) {
  for (const size_t size : sizes) {
    parts_.push_back(whole.first(size));
    whole.remove_prefix(size);
  }
  parts_.push_back(whole);
}

TensorList Joined(std::initializer_list<TensorSpan> lists) {
  TensorList joined;
  for (const TensorSpan list : lists) joined.insert(joined.end(), list.begin(), list.end());
  return joined;
}

TensorList GatherByMask(TensorSpan tensors, const Mask& mask, size_t first) {
  TensorList picked;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (mask[first + i]) picked.push_back(tensors[i]);
  }
  return picked;
}

TensorSpan ScatterByMask(TensorSpan picked, const Mask& mask, size_t first, size_t last, absl::Span<Tensor> tensors) {
  for (size_t i = first; i < last; ++i) {
    if (!mask[i]) continue;
    tensors[i] = picked.front();
    picked.remove_prefix(1);
  }
  return picked;
}

TensorList InputsOf(const AbstractOperation& op) {
  return Tabulated<TensorList>(op.num_inputs(), [&](int i) { return op.input(i); });
}

TensorList InputsOf(const Step& step) {
  return Tabulated<TensorList>(step.num_inputs(), [&](int i) { return step.input(i); });
}

TensorList InputsOf(const BatchedOp& op) { return InputsOf(op, BatchedInputs(op)); }

TensorList InputsOf(const BatchedOp& op, const Mask& mask) {
  return Tabulated<TensorList>(op.num_inputs(), [&](int i) { return mask[i] ? op.Expanded(i) : op.input(i); });
}

TensorList CotangentsOf(const Step& step) {
  return Tabulated<TensorList>(step.num_outputs(), [&](int i) { return step.g(i); });
}

Mask NeedsOf(const Step& step) {
  return Tabulated<Mask>(step.num_inputs(), [&](int i) { return step.needs(i); });
}

Mask BatchedInputs(const BatchedOp& op) {
  return Tabulated<Mask>(op.num_inputs(), [&](int i) { return op.batched(i); });
}

absl::Status ResultsOf(const FunctionPtr& function, const Specs& inputs, absl::Span<TensorSpec> results) {
  const auto* traced = dyn_cast<GraphFunction>(function.get());
  if (traced == nullptr) return Invalid("needs a traced function");
  const Graph& graph = traced->graph();
  if (std::ranges::any_of(graph.nodes, [](const GraphNode& node) { return node.op->op_class == OpClass::kState; })) {
    return Invalid("its function must not use variables");
  }
  if (ArgumentsOf(function) != inputs || graph.outputs.size() != results.size()) {
    return Invalid("the inputs or results do not fit its function");
  }
  std::ranges::copy(SpecsOf(graph, graph.outputs), results.begin());
  return absl::OkStatus();
}

Specs ArgumentsOf(const FunctionPtr& function) {
  const Graph& graph = cast<GraphFunction>(function.get())->graph();
  return SpecsOf(graph, graph.inputs);
}

TensorList Results(const FunctionPtr& function, TensorSpan inputs) {
  TensorList results(function->num_outputs());
  function->Call(inputs, absl::MakeSpan(results));
  return results;
}

FunctionPtr TraceFunction(PublicCall& call, const char* name, const Specs& inputs, FlatFunction f) {
  Graph graph = call.failed() ? Graph() : TraceFlat(call, f, inputs);
  if (call.failed()) return nullptr;
  // A derivative repeats the whole forward pass, and seldom needs all of it.
  Prune(graph);
  return Interpreted(name, std::move(graph));
}

TensorList RunUnlessFailed(PublicCall& call, OpCall& op, size_t count) {
  TensorList results(count, call.error());
  if (!call.failed()) op.Run(absl::MakeSpan(results));
  return results;
}

TensorList PullThrough(const FunctionPtr& function, TensorSpan inputs, const Mask& wanted, TensorSpan cotangents,
                       const GradientRegistry* registry) {
  Recording recording("Vjp", {.registry = registry});
  TensorList watched = Joined({inputs});
  Mask differentiated(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    differentiated[i] = wanted[i] && IsFloating(inputs[i].dtype());
    if (differentiated[i]) recording.Watch(watched[i]);
  }
  const TensorList pulled = recording.PullBack(recording.Run([&] { return Results(function, watched); }), cotangents);
  TensorList gradients;
  for (size_t i = 0; i < inputs.size(); ++i) gradients.push_back(differentiated[i] ? Tensor() : ZerosLike(inputs[i]));
  ScatterByMask(pulled, differentiated, 0, inputs.size(), absl::MakeSpan(gradients));
  return gradients;
}

FunctionPtr BatchFunction(PublicCall& call, const BatchedOp& op, const FunctionPtr& function, const Mask& inputs,
                          Mask& outputs) {
  if (call.failed()) return nullptr;
  Specs specs = ArgumentsOf(function);
  for (size_t i = 0; i < specs.size(); ++i) {
    if (inputs[i]) specs[i].shape = Shape(op.size()).Then(specs[i].shape);
    if (const absl::Status status = CheckShape(specs[i].shape); !status.ok()) call.Fail(status);
  }
  return TraceFunction(call, "batched", specs, [&](absl::Span<Tensor> batches) {
    VmapContext vmap(&CurrentContext(), op.size(), op.same_draws());
    for (size_t i = 0; i < batches.size(); ++i) {
      if (inputs[i]) batches[i] = vmap.Wrap(std::move(batches[i]));
    }
    TensorList results;
    {
      const ContextScope scope(vmap);
      results = Results(function, batches);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (const auto* batched = TrackedBy<BatchedHandle>(vmap.trace(), results[i])) {
        results[i] = batched->value();
        outputs[i] = true;
      } else if (outputs[i]) {
        results[i] = BroadcastTo(results[i], Shape(op.size()).Then(results[i].shape()));
      }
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

bool SetOutputs(const BatchedOp& op, TensorSpan results, const Mask& batched, absl::Span<Tensor> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = results[i];
    if (!batched[i]) op.MarkShared(static_cast<int>(i));
  }
  return true;
}

}  // namespace spool::internal
