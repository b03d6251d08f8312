// PlacementContext: the default context, which sends each op to a device.
#pragma once

#include <spool/backends/cpu/cpu_context.h>

#include <atomic>
#include <mutex>

namespace spool::internal {

// An op runs where its inputs are. If none is on a device, it runs on that of the DeviceScope, or else on the CPU.
class PlacementContext final : public AbstractContext {
 public:
  static constexpr Kind kKind{"PlacementContext"};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // It lasts as long as the process, so that tensors work in the destructors of static objects too.
  static PlacementContext& Default();

  CpuContext& cpu() { return cpu_; }

  // Makes `device`, which must last as long as the process, known by its name. Adding it again does nothing.
  absl::Status AddDevice(DeviceContext& device);

  OperationPtr CreateOperation() override;
  Device DefaultDevice() const override;
  AbstractContext* FindDevice(Device device) override;
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) override;
  absl::Status RegisterFunction(FunctionPtr function) override { return cpu_.RegisterFunction(std::move(function)); }
  absl::Status RemoveFunction(std::string_view name) override { return cpu_.RemoveFunction(name); }
  FunctionPtr FindFunction(std::string_view name) const override { return cpu_.FindFunction(name); }
  const OpDef* FindOp(std::string_view name) const override { return cpu_.FindOp(name); }

 private:
  // The list only grows, so it is read without a lock.
  struct Known {
    DeviceContext* context;
    const Known* next;
  };

  PlacementContext() : AbstractContext(kKind) {}

  CpuContext cpu_;
  std::mutex adding_;
  std::atomic<const Known*> others_ = nullptr;
};

}  // namespace spool::internal
