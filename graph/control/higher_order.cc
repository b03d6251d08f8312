#include <spool/graph/control/higher_order.h>
#include <spool/graph/passes.h>
#include <spool/ops/create.h>
#include <spool/ops/op_list.h>
#include <spool/tape/recording.h>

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

TensorList Taken(absl::Span<Tensor> tensors) {
  return {std::make_move_iterator(tensors.begin()), std::make_move_iterator(tensors.end())};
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

TensorList InputsOf(const Step& step) {
  return Tabulated<TensorList>(step.num_inputs(), [&](int i) { return step.input(i); });
}

TensorList CotangentsOf(const Step& step) {
  return Tabulated<TensorList>(step.num_outputs(), [&](int i) { return step.g(i); });
}

Mask NeedsOf(const Step& step) {
  return Tabulated<Mask>(step.num_inputs(), [&](int i) { return step.needs(i); });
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

Mask SeededOutputs(const Step& step) {
  return Tabulated<Mask>(step.num_outputs(), [&](int i) { return step.record().cotangents[i].defined(); });
}

Mask ReachedInputs(const FunctionPtr& function, const Mask& outputs) {
  const Graph& graph = GraphOf(function);
  Mask reached(graph.values.size());
  const auto reach = [&](ValueId id) { reached[id] = IsDifferentiable(graph.values[id].spec.dtype); };
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) reach(graph.outputs[i]);
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool needed = std::ranges::any_of(node->outputs, [&](ValueId id) -> bool { return reached[id]; });
    if (needed && node->op != &ops::kStopGradient) std::ranges::for_each(node->inputs, reach);
  }
  return Tabulated<Mask>(function->num_inputs(), [&](int i) -> bool { return reached[graph.inputs[i]]; });
}

Mask ReachedOverSteps(const FunctionPtr& body, size_t carried, Mask outputs) {
  for (Mask before; before != outputs;) {
    before = outputs;
    const Mask inputs = ReachedInputs(body, outputs);
    for (size_t i = 0; i < carried; ++i) outputs[i] = outputs[i] || inputs[i];
  }
  Mask inputs = ReachedInputs(body, outputs);
  std::copy_n(outputs.begin(), carried, inputs.begin());
  return inputs;
}

void DropUnreached(const Mask& reached, absl::Span<Tensor> cotangents) {
  for (size_t i = 0; i < cotangents.size(); ++i) {
    if (!reached[i] && !CarriesError(cotangents[i])) cotangents[i] = {};
  }
}

TensorList PullThrough(const FunctionPtr& function, TensorSpan inputs, const Mask& wanted, TensorSpan cotangents,
                       const GradientRegistry* registry) {
  Recording recording("Vjp", {.registry = registry});
  TensorList watched = Joined({inputs});
  Mask differentiated(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    differentiated[i] = wanted[i] && IsDifferentiable(inputs[i].dtype());
    if (differentiated[i]) recording.Watch(watched[i]);
  }
  const TensorList pulled = recording.PullBack(recording.Run([&] { return Results(function, watched); }), cotangents);
  TensorList gradients;
  for (size_t i = 0; i < inputs.size(); ++i) gradients.push_back(differentiated[i] ? Tensor() : ZerosLike(inputs[i]));
  ScatterByMask(pulled, differentiated, 0, inputs.size(), absl::MakeSpan(gradients));
  return gradients;
}

ValueAndTangent<TensorList, TensorList> PushThrough(const FunctionPtr& function, TensorSpan inputs, TensorSpan tangents,
                                                    const GradientRegistry* registry) {
  Mask moves;
  for (size_t i = 0; i < inputs.size(); ++i)
    moves.push_back(tangents[i].defined() && IsDifferentiable(inputs[i].dtype()));
  const auto of_moving = [&](absl::Span<Tensor> duals) {
    TensorList arguments = Joined({inputs});
    ScatterByMask(duals, moves, 0, moves.size(), absl::MakeSpan(arguments));
    return Results(function, arguments);
  };
  return FlatJvp("Jvp", of_moving, GatherByMask(inputs, moves), GatherByMask(tangents, moves), {registry});
}

TensorList OrZeros(TensorSpan tangents, TensorSpan values) {
  return Tabulated<TensorList>(static_cast<int>(values.size()),
                               [&](int i) { return tangents[i].defined() ? tangents[i] : ZerosLike(values[i]); });
}

}  // namespace spool::internal
