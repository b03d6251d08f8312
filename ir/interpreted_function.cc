#include <spool/abstract/cancellation.h>
#include <spool/abstract/decorator.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ops/array/colocate.h>

#include <algorithm>

namespace spool::internal {

InterpretedFunction::InterpretedFunction(std::string name, Graph graph, const Kind& kind)
    : AbstractFunction(kind, std::move(name), static_cast<int>(graph.inputs.size()),
                       static_cast<int>(graph.outputs.size())),
      graph_(std::move(graph)) {
  for (const GraphValue& value : graph_.values) NoteDevice(value.constant.device());
  for (const GraphNode& node : graph_.nodes) {
    draws_ |= Draws(*node.op, Attrs(node.attrs));
    has_effects_ |= node.has_effects();
    const Device named = NamedDevice(Attrs(node.attrs));
    NoteDevice(named ? named : node.origin.device);
    for (size_t i = 0; i < node.inputs.size() && node.writes_variables(); i += 2) {
      written_.push_back(Variable::FromCell(graph_.values[node.inputs[i]].constant));
    }
    for (const Attribute& attribute : node.attrs) {
      if (std::holds_alternative<ResourcePtr>(attribute.value)) resources_.push_back(attribute);
      const InterpretedFunction* held = TracedFunctionIn(attribute.value);
      if (held == nullptr) continue;
      for (const Device device : held->devices_) NoteDevice(device);
      resources_.insert(resources_.end(), held->resources_.begin(), held->resources_.end());
    }
  }
}

void InterpretedFunction::NoteDevice(Device device) {
  if (device && std::ranges::count(devices_, device) == 0) devices_.push_back(device);
}

void InterpretedFunction::Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  TensorList copies(inputs.begin(), inputs.end());
  RunTaking(absl::MakeSpan(copies), outputs);
}

void InterpretedFunction::RunTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const {
  Tensor failure = CheckInputs(inputs);
  if (!failure.defined()) failure = RunGraph(inputs, outputs);
  if (!failure.defined()) return;
  std::ranges::fill(outputs, failure);
  AbandonResources(Attrs(resources_), cast<ErrorHandle>(failure.handle())->error());
}

Tensor InterpretedFunction::CheckInputs(absl::Span<Tensor> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& input = inputs[i];
    if (!isa<StridedHandle>(input.handle())) {
      input = isa<DecoratorContext>(&CurrentContext()) ? WithoutLeftovers(input) : Awaited(input);
    }
    if (CarriesError(input)) return input;
    const TensorSpec& wanted = graph_.values[graph_.inputs[i]].spec;
    if (input.defined() && input.spec() == wanted) continue;
    return ErrorTensor(Invalid(name(), ": input ", i, " must be ", wanted, ", but it is ",
                               input.defined() ? ToString(input.spec()) : "undefined"));
  }
  return {};
}

Tensor InterpretedFunction::RunGraph(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const {
  const WriteLock lock(written_);
  return Replay(graph_, inputs, outputs);
}

FunctionPtr Interpreted(std::string name, Graph graph) {
  return std::make_shared<InterpretedFunction>(std::move(name), std::move(graph));
}

const InterpretedFunction* TracedFunctionIn(const AttrValue& value) {
  const auto* function = std::get_if<FunctionPtr>(&value);
  return function != nullptr ? dyn_cast<InterpretedFunction>(function->get()) : nullptr;
}

Tensor Replay(const Graph& graph, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) {
  PooledVector<int> uses(graph.values.size());
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const ValueId output : graph.outputs) ++uses[output];

  // A node that nothing places runs beside the graph's inputs, or else its constants.
  Device home;
  for (size_t i = 0; i < inputs.size() && !home; ++i) home = inputs[i].device();
  for (size_t i = 0; i < graph.values.size() && !home; ++i) home = graph.values[i].constant.device();

  TensorList values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = std::move(inputs[i]);
  const auto take = [&](ValueId id) -> Tensor {
    if (graph.values[id].constant.defined()) return graph.values[id].constant;
    --uses[id];
    return uses[id] == 0 ? std::move(values[id]) : values[id];
  };
  const auto fail = [&](const Tensor& error) {
    std::ranges::fill(outputs, error);
    return error;
  };

  TensorList results;
  bool writing = false;
  for (const GraphNode& node : graph.nodes) {
    // Once one write is made, so are the rest.
    if (!writing && CancellationRequested()) return fail(PublicCall("Compile").Fail(WasCancelled()));
    writing |= node.writes_variables();
    const OriginScope named(node.origin.device ? node.origin : node.origin.On(home));
    OpCall call(*node.op);
    for (const ValueId input : node.inputs) call.Add(take(input));
    results.resize(node.outputs.size());
    call.SetAll(Attrs(node.attrs)).Run(absl::MakeSpan(results));
    for (size_t i = 0; i < results.size(); ++i) {
      Tensor result = std::move(results[i]);
      if (CarriesError(result)) return fail(result);
      if (uses[node.outputs[i]] > 0) values[node.outputs[i]] = std::move(result);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = take(graph.outputs[i]);
  return {};
}

Specs SpecsOf(absl::Span<const Tensor> tensors) {
  Specs specs;
  specs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) specs.push_back(tensor.spec());
  return specs;
}

Specs SpecsOf(const Graph& graph, const std::vector<ValueId>& ids) {
  Specs specs;
  specs.reserve(ids.size());
  for (const ValueId id : ids) specs.push_back(graph.values[id].spec);
  return specs;
}

absl::Status ResultsOf(const FunctionPtr& function, const Specs& inputs, absl::Span<TensorSpec> results) {
  if (!isa<InterpretedFunction>(function.get())) return Invalid("needs a traced function");
  const Graph& graph = GraphOf(function);
  if (std::ranges::any_of(graph.nodes, [](const GraphNode& node) { return node.op->uses_variables(); })) {
    return Invalid("its function must not use variables");
  }
  if (ArgumentsOf(function) != inputs || graph.outputs.size() != results.size()) {
    return Invalid("the inputs or results do not fit its function");
  }
  std::ranges::copy(SpecsOf(graph, graph.outputs), results.begin());
  return absl::OkStatus();
}

Specs ArgumentsOf(const FunctionPtr& function) { return SpecsOf(GraphOf(function), GraphOf(function).inputs); }

absl::Status CalledShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  return ResultsOf(op.attr(attr::kFunction), SpecsOf(InputsOf(op)), outputs);
}

void CallAttribute(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  op.attr(attr::kFunction)->Call(InputsOf(op), outputs);
}

}  // namespace spool::internal
