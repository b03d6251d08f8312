#include <spool/abstract/function.h>
#include <spool/abstract/message.h>
#include <spool/abstract/placement.h>
#include <spool/devices/placement_context.h>

namespace spool::internal {
namespace {

class PlacementOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"PlacementOperation"};

  explicit PlacementOperation(PlacementContext* context) : AbstractOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    // Each op of a function finds its own device.
    if (def().decomposition != nullptr && attrs().Find(attr::kFunction) != nullptr) return Decompose(outputs);
    const Device placed = device() ? device() : Device::Cpu();
    AbstractContext* target = context().FindDevice(placed);
    if (target == nullptr) return Blame(NoSuchDevice(placed));
    const OperationPtr backing = target->CreateOperation();
    backing->ResetLike(*this);
    for (int i = 0; i < num_inputs(); ++i) backing->AddInputArg(input_arg(i).Forward());
    return backing->Execute(outputs);
  }
};

}  // namespace

PlacementContext& PlacementContext::Default() {
  static auto* const context = new PlacementContext;
  return *context;
}

absl::Status PlacementContext::AddDevice(DeviceContext& device) {
  const std::lock_guard lock(adding_);
  if (const AbstractContext* known = FindDevice(device.device())) {
    return known == &device ? absl::OkStatus()
                            : absl::AlreadyExistsError(Text("there is a device ", device.device().name(), " already"));
  }
  others_ = new Known{&device, others_};
  return absl::OkStatus();
}

OperationPtr PlacementContext::CreateOperation() {
  // A program with one device pays nothing for there being others.
  if (others_.load(std::memory_order_relaxed) == nullptr && !scoped_device) [[likely]] {
    return cpu_.CreateOperation();
  }
  return OperationPtr(new PlacementOperation(this));
}

Device PlacementContext::DefaultDevice() const { return PlacedDevice() ? PlacedDevice() : Device::Cpu(); }

AbstractContext* PlacementContext::FindDevice(Device device) {
  if (device == Device::Cpu()) return &cpu_;
  for (const Known* known = others_; known != nullptr; known = known->next) {
    if (known->context->device() == device) return known->context;
  }
  return nullptr;
}

absl::StatusOr<Tensor> PlacementContext::CopyFromHost(const TensorSpec& spec, const void* elements) {
  AbstractContext* target = FindDevice(DefaultDevice());
  if (target == nullptr) return NoSuchDevice(DefaultDevice());
  return target->CopyFromHost(spec, elements);
}

}  // namespace spool::internal
