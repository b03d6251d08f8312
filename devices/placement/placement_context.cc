#include <spool/abstract/function.h>
#include <spool/backends/device/device_context.h>
#include <spool/devices/placement/variable_ops.h>
#include <spool/devices/placement_context.h>
#include <spool/devices/registry.h>
#include <spool/ops/array/colocate.h>

#include <utility>

namespace spool {
namespace {

class PlacementOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"PlacementOperation"};

  explicit PlacementOperation(PlacementContext* context) : AbstractOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    // Each op of a function finds its own device.
    if (def().decomposition != nullptr && attrs().Find(attr::kFunction) != nullptr)
      return DecomposeTakingInputs(outputs);
    if (const Tensor error = internal::Colocate(*this); error.defined()) return PassOn(error, outputs);
    if (def().uses_variables() && internal::HasInputsOnSeveralDevices(*this)) {
      return internal::RunOnWholeValues(*this, outputs);
    }

    // A custom device makes its own copies, both ways.
    AbstractContext* target = context().FindDevice(internal::NamedDevice(attrs()));
    if (target == nullptr || !target->attracts_ops()) {
      const Device placed = device() ? device() : Device::Cpu();
      target = context().FindDevice(placed);
      if (target == nullptr) return Blame(internal::NoSuchDevice(placed));
    }
    const OperationPtr backing = target->CreateOperation();
    backing->ResetLike(*this);
    for (int i = 0; i < num_inputs(); ++i) backing->AddInputArg(input_arg(i).Forward());
    return ExecuteBacking(*backing, outputs);
  }
};

}  // namespace

PlacementContext& PlacementContext::Default() {
  static auto* const context = new PlacementContext;
  return *context;
}

OperationPtr PlacementContext::CreateOperation() {
  // A program with one device pays nothing for there being others.
  if (!internal::KnowsOtherDevices() && !internal::ambient.device) [[likely]] {
    return cpu_.CreateOperation();
  }
  return OperationPtr(new PlacementOperation(this));
}

Device PlacementContext::DefaultDevice() const {
  return internal::PlacedDevice() ? internal::PlacedDevice() : Device::Cpu();
}

AbstractContext* PlacementContext::FindDevice(Device device) { return internal::FindKnownDevice(device); }

absl::StatusOr<Tensor> PlacementContext::CopyFromHost(const TensorSpec& spec, const void* elements) {
  AbstractContext* target = FindDevice(DefaultDevice());
  if (target == nullptr) return internal::NoSuchDevice(DefaultDevice());
  return target->CopyFromHost(spec, elements);
}

absl::Status PlacementContext::RegisterFunction(FunctionPtr function) {
  return cpu_.RegisterFunction(std::move(function));
}

absl::Status PlacementContext::RemoveFunction(std::string_view name) { return cpu_.RemoveFunction(name); }

FunctionPtr PlacementContext::FindFunction(std::string_view name) const { return cpu_.FindFunction(name); }

const OpDef* PlacementContext::FindOp(std::string_view name) const { return cpu_.FindOp(name); }

}  // namespace spool
