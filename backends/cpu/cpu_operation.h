// Executes one op on the CPU: gives its kernel the layouts and dtypes that it takes, and calls it.
#pragma once

#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/layout.h>
#include <spool/backends/device/device_operation.h>

namespace spool::internal {

class CpuOperation final : public DeviceOperation {
 public:
  static constexpr Kind kKind{"CpuOperation"};
  static bool classof(const AbstractOperation* operation) { return &operation->kind() == &kKind; }

  CpuOperation(DeviceContext* context, const CpuDevice& device) : DeviceOperation(kKind, context), device_(device) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override;

 private:
  bool ChooseKernel() override;
  bool UsesHostMemory() const override { return true; }
  absl::Status RunKernel(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) override;
  absl::Status RunView(const TensorSpec& spec, Tensor& result) override;
  absl::Status Assign(Tensor& result) override;
  Tensor ViewOf(const TensorSpec& spec, const Tensor& owner, void* data, const Dims& strides) const override;

  bool TryAlignedElementwise(absl::Span<Tensor> outputs);
  bool HasWaitingCast() const;
  absl::Status MultiplyHalves(absl::Span<Tensor> outputs);
  Tensor AdaptInput(int i, const Arrangement& arrangement, const Shape& result) const;
  Tensor AllocateResult(int i, const Arrangement& arrangement, const TensorSpec& spec);

  const CpuDevice& device_;
  const CpuKernel* kernel_ = nullptr;
};

}  // namespace spool::internal
