// PlacementContext: sends each op to a device. The default context is one.
#pragma once

#include <spool/abstract/context.h>
#include <spool/abstract/placement.h>

#include <atomic>

namespace spool {

// An op runs where its inputs are. If none is on a device, it runs on that of the DeviceScope, or else on the CPU. All
// placement contexts share the process's devices and registered functions, and several threads may use one at once.
class PlacementContext final : public AbstractContext {
 public:
  static constexpr Kind kKind{"PlacementContext"};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // It uses the devices that the process knows.
  explicit PlacementContext(PlacementPolicy policy = PlacementPolicy::kRefuse)
      : AbstractContext(kKind), policy_(policy) {}
  ~PlacementContext() override = default;

  // DefaultContext(). It lasts as long as the process, so that tensors work in the destructors of static objects too.
  static PlacementContext& Default();

  // The policy of all the threads that have no PlacementPolicyScope.
  void SetPlacementPolicy(PlacementPolicy policy) { policy_ = policy; }
  PlacementPolicy placement_policy() const override { return policy_; }

  OperationPtr CreateOperation() override;
  Device DefaultDevice() const override;
  AbstractContext* FindDevice(Device device) override;
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) override;
  absl::Status RegisterFunction(FunctionPtr function) override;
  absl::Status RemoveFunction(std::string_view name) override;
  FunctionPtr FindFunction(std::string_view name) const override;
  const OpDef* FindOp(std::string_view name) const override;

 private:
  std::atomic<PlacementPolicy> policy_;
  AbstractContext& cpu_ = *FindDevice(Device::Cpu());
};

}  // namespace spool
