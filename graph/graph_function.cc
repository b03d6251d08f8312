#include <spool/abstract/decorator.h>
#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/base/platform/process.h>
#include <spool/graph/executable.h>
#include <spool/graph/graph_function.h>

#include <algorithm>

namespace spool {
namespace {

std::atomic<bool>& CompileSwitch() {
  static std::atomic<bool> enabled = internal::EnvironmentVariable("SPOOL_COMPILE") != "0";
  return enabled;
}

}  // namespace

bool CompileEnabled() { return CompileSwitch(); }
void SetCompileEnabled(bool enabled) { CompileSwitch() = enabled; }

GraphFunction::GraphFunction(std::string name, Graph graph, PassOptions passes)
    : InterpretedFunction(std::move(name), std::move(graph), kKind), passes_(std::move(passes)) {}

GraphFunction::~GraphFunction() = default;

AbstractContext* GraphFunction::OnlyDevice(absl::Span<const Tensor> inputs) const {
  if (devices().size() > 1) return nullptr;
  Device only = devices().empty() ? Device() : devices()[0];
  for (const Tensor& input : inputs) {
    if (!only) only = input.device();
    if (input.device() && input.device() != only) return nullptr;
  }
  AbstractContext* device = CurrentContext().FindDevice(only ? only : CurrentContext().DefaultDevice());
  return device != nullptr && internal::TargetOf(*device) != nullptr ? device : nullptr;
}

const internal::Executable* GraphFunction::CompiledFor(AbstractContext& device, Tensor& failure) const {
  if (const internal::Executable* first = first_; first != nullptr && first->IsFor(device)) return first;
  const std::lock_guard lock(mutex_);
  for (const std::unique_ptr<internal::Executable>& executable : executables_) {
    if (executable->IsFor(device)) return executable.get();
  }
  const ContextScope there(device);
  const DeviceScope placed(device.DefaultDevice());
  internal::PublicCall call("Compile");
  std::unique_ptr<internal::Executable> built = internal::Executable::Build(call, device, graph(), passes_);
  failure = call.error();
  if (built == nullptr) return nullptr;
  executables_.push_back(std::move(built));
  first_ = executables_.front().get();
  return executables_.back().get();
}

absl::StatusOr<Graph> GraphFunction::CompiledGraph() const {
  if (const internal::Executable* first = first_) return first->Describe();
  AbstractContext* device = OnlyDevice({});
  if (device == nullptr) return graph();
  Tensor failure;
  if (const internal::Executable* executable = CompiledFor(*device, failure)) return executable->Describe();
  return failure.status();
}

Tensor GraphFunction::RunGraph(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const {
  AbstractContext* device = internal::CompilesHere(inputs) ? OnlyDevice(inputs) : nullptr;
  if (device == nullptr) return InterpretedFunction::RunGraph(inputs, outputs);
  Tensor failure;
  const internal::Executable* executable = CompiledFor(*device, failure);
  if (executable == nullptr) return failure;
  const ContextScope there(*device);
  return executable->Run(*device, inputs, outputs);
}

absl::StatusOr<std::shared_ptr<const GraphFunction>> MakeFunction(std::string name, Graph graph,
                                                                  const PassOptions& passes) {
  if (const absl::Status status = graph.Check(); !status.ok()) {
    return ReportError(internal::Prefixed("MakeFunction", status));
  }
  return std::make_shared<const GraphFunction>(std::move(name), std::move(graph), passes);
}

AbstractContext& internal::BaseContext() {
  AbstractContext* context = &CurrentContext();
  while (const auto* decorator = dyn_cast<DecoratorContext>(context)) context = &decorator->parent();
  return *context;
}

bool internal::CompilesHere(absl::Span<const Tensor> inputs) {
  const auto plain = [](const Tensor& input) {
    if (!input.defined() || isa<StridedHandle>(input.handle())) return true;
    const AbstractTensorHandle* value = Awaited(input).handle();
    if (isa<StridedHandle>(value)) return true;
    const AbstractContext* device = CurrentContext().FindDevice(value->device());
    const Target* target = device != nullptr ? TargetOf(*device) : nullptr;
    return target != nullptr && target->delegating() != nullptr && !isa<internal::WrapperHandle>(value);
  };
  return CompileEnabled() && !isa<DecoratorContext>(&CurrentContext()) && std::ranges::all_of(inputs, plain);
}

}  // namespace spool
