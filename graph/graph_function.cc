#include <spool/abstract/cancellation.h>
#include <spool/abstract/decorator.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/base/platform/process.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/program.h>
#include <spool/ops/array/colocate.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <algorithm>
#include <cstdlib>

namespace spool {
namespace {

using internal::PublicCall;

std::atomic<bool>& CompileSwitch() {
  static std::atomic<bool> enabled = internal::EnvironmentVariable("SPOOL_COMPILE") != "0";
  return enabled;
}

}  // namespace

bool CompileEnabled() { return CompileSwitch(); }

void SetCompileEnabled(bool enabled) { CompileSwitch() = enabled; }

GraphFunction::GraphFunction(std::string name, Graph graph, std::optional<PassOptions> passes)
    : AbstractFunction(kKind, std::move(name), static_cast<int>(graph.inputs.size()),
                       static_cast<int>(graph.outputs.size())),
      graph_(std::move(graph)),
      passes_(std::move(passes)) {
  draws_ = std::ranges::any_of(graph_.nodes,
                               [](const GraphNode& node) { return internal::Draws(*node.op, Attrs(node.attrs)); });
  for (const GraphValue& value : graph_.values) NoteDevice(value.constant.device());
  for (const GraphNode& node : graph_.nodes) {
    const Device named = internal::NamedDevice(Attrs(node.attrs));
    NoteDevice(named ? named : node.origin.device);
    for (const Attribute& attribute : node.attrs) {
      if (std::holds_alternative<ResourcePtr>(attribute.value)) resources_.push_back(attribute);
      const GraphFunction* held = internal::GraphFunctionIn(attribute.value);
      if (held == nullptr) continue;
      for (const Device device : held->devices_) NoteDevice(device);
      resources_.insert(resources_.end(), held->resources_.begin(), held->resources_.end());
    }
  }
}

GraphFunction::~GraphFunction() = default;

void GraphFunction::NoteDevice(Device device) {
  if (device && std::ranges::count(devices_, device) == 0) devices_.push_back(device);
}

DeviceContext* GraphFunction::OnlyDevice(absl::Span<const Tensor> inputs) const {
  if (devices_.size() > 1) return nullptr;
  Device only = devices_.empty() ? Device() : devices_[0];
  for (const Tensor& input : inputs) {
    if (!only) only = input.device();
    if (input.device() && input.device() != only) return nullptr;
  }
  return dyn_cast<DeviceContext>(CurrentContext().FindDevice(only ? only : CurrentContext().DefaultDevice()));
}

const internal::Program* GraphFunction::Compiled(DeviceContext& device, Tensor& failure) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [where, program] : programs_) {
    if (where == device.device()) return program.get();
  }
  const ContextScope there(device);
  const DeviceScope placed(device.device());
  PublicCall call("Compile");
  auto program = internal::Program::Build(call, device, graph_, passes_.value_or(PassOptions()));
  failure = call.error();
  return program != nullptr ? programs_.emplace_back(device.device(), std::move(program)).second.get() : nullptr;
}

absl::StatusOr<Graph> GraphFunction::CompiledGraph() const {
  if (const std::lock_guard lock(mutex_); !programs_.empty()) return programs_[0].second->graph();
  DeviceContext* device = OnlyDevice({});
  if (device == nullptr) return graph_;
  Tensor failure;
  if (const internal::Program* program = Compiled(*device, failure)) return program->graph();
  return failure.status();
}

void GraphFunction::Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  RunNodes(inputs, outputs);
  if (outputs.empty() || !CarriesError(outputs[0])) return;
  internal::AbandonResources(Attrs(resources_), cast<ErrorHandle>(outputs[0].handle())->error());
}

void GraphFunction::RunNodes(absl::Span<const Tensor> given, absl::Span<Tensor> outputs) const {
  internal::TensorList inputs;
  inputs.reserve(given.size());
  const bool transformed = isa<DecoratorContext>(&CurrentContext());
  Tensor failure;
  for (size_t i = 0; i < given.size() && !failure.defined(); ++i) {
    const Tensor& input = inputs.emplace_back(transformed ? WithoutLeftovers(given[i]) : internal::Awaited(given[i]));
    const TensorSpec& wanted = graph_.values[graph_.inputs[i]].spec;
    if (CarriesError(input)) {
      failure = input;
    } else if (!input.defined() || input.spec() != wanted) {
      failure = ErrorTensor(internal::Invalid(name(), ": input ", i, " must be ", wanted, ", but it is ",
                                              input.defined() ? ToString(input.spec()) : "undefined"));
    }
  }
  if (failure.defined()) return std::fill(outputs.begin(), outputs.end(), failure);
  DeviceContext* device = passes_.has_value() && internal::CompilesHere(inputs) ? OnlyDevice(inputs) : nullptr;
  if (device == nullptr) {
    internal::Replay(graph_, inputs, outputs);
    return;
  }
  const internal::Program* program = Compiled(*device, failure);
  if (program == nullptr) return std::fill(outputs.begin(), outputs.end(), failure);
  const ContextScope there(*device);
  program->Run(*device, inputs, outputs);
}

absl::StatusOr<std::shared_ptr<const GraphFunction>> MakeFunction(std::string name, Graph graph,
                                                                  const PassOptions& passes) {
  if (const absl::Status status = graph.Check(); !status.ok()) {
    return ReportError(internal::Prefixed("MakeFunction", status));
  }
  return std::make_shared<const GraphFunction>(std::move(name), std::move(graph), passes);
}

namespace internal {

FunctionPtr Interpreted(std::string name, Graph graph) {
  return std::make_shared<GraphFunction>(std::move(name), std::move(graph), std::nullopt);
}

const GraphFunction* GraphFunctionIn(const AttrValue& value) {
  const auto* function = std::get_if<FunctionPtr>(&value);
  return function != nullptr ? dyn_cast<GraphFunction>(function->get()) : nullptr;
}

Specs SpecsOf(const Graph& graph, const std::vector<ValueId>& ids) {
  Specs specs;
  specs.reserve(ids.size());
  for (const ValueId id : ids) specs.push_back(graph.values[id].spec);
  return specs;
}

Tensor Replay(const Graph& graph, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) {
  PooledVector<int> uses(graph.values.size());
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const ValueId output : graph.outputs) ++uses[output];
  TensorList values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  const auto take = [&](ValueId id) -> Tensor {
    if (graph.values[id].constant.defined()) return graph.values[id].constant;
    return --uses[id] == 0 ? std::move(values[id]) : values[id];
  };

  // A node that nothing places runs beside the graph's inputs, or else its constants.
  Device home;
  for (size_t i = 0; i < inputs.size() && !home; ++i) home = inputs[i].device();
  for (size_t i = 0; i < graph.values.size() && !home; ++i) home = graph.values[i].constant.device();

  TensorList results;
  bool writing = false;
  for (const GraphNode& node : graph.nodes) {
    // Once one write is made, so are the rest.
    if (!writing && CancellationRequested()) {
      Tensor error = PublicCall("Compile").Fail(WasCancelled());
      std::ranges::fill(outputs, error);
      return error;
    }
    writing |= node.writes_variables();
    const OriginScope named(
        {node.origin.function, node.origin.derivative, node.origin.device ? node.origin.device : home});
    OpCall call(*node.op);
    for (const ValueId input : node.inputs) call.Add(take(input));
    results.resize(node.outputs.size());
    call.SetAll(Attrs(node.attrs)).Run(absl::MakeSpan(results));
    for (size_t i = 0; i < results.size(); ++i) {
      Tensor result = std::move(results[i]);
      if (CarriesError(result)) {
        std::ranges::fill(outputs, result);
        return result;
      }
      if (uses[node.outputs[i]] > 0) values[node.outputs[i]] = std::move(result);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = take(graph.outputs[i]);
  return {};
}

AbstractContext& BaseContext() {
  AbstractContext* context = &CurrentContext();
  while (const auto* decorator = dyn_cast<DecoratorContext>(context)) context = &decorator->parent();
  return *context;
}

bool CompilesHere(absl::Span<const Tensor> inputs) {
  const auto plain = [](const Tensor& input) {
    return !input.defined() || isa<StridedHandle>(Awaited(input).handle());
  };
  return CompileEnabled() && !isa<DecoratorContext>(&CurrentContext()) && std::ranges::all_of(inputs, plain);
}

}  // namespace internal
}  // namespace spool
