// Executes one op on a GPU: queues its kernels, and passes on the checks that are pending on its inputs.
#pragma once

#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/device/device_context.h>
#include <spool/backends/device/device_operation.h>

namespace spool::internal::cuda {

class CudaOperation final : public DeviceOperation {
 public:
  static constexpr Kind kKind{"CudaOperation"};
  static bool classof(const AbstractOperation* operation) { return &operation->kind() == &kKind; }

  CudaOperation(DeviceContext* context, Gpu& gpu) : DeviceOperation(kKind, context), gpu_(gpu) {}

 private:
  bool ChooseKernel() override;
  absl::Status RunKernel(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) override;
  absl::Status RunView(const TensorSpec& spec, Tensor& result) override;
  absl::Status Assign(Tensor& result) override;
  Tensor ViewOf(const TensorSpec& spec, const Tensor& owner, void* data, const Dims& strides) const override;

  Tensor NewResult(Job& job, const TensorSpec& spec);
  absl::Status RunOnHost(absl::Span<Tensor> results) const;
  absl::Status TryAssign(bool wait, Tensor& result) const;

  Gpu& gpu_;
  const Launcher* launcher_ = nullptr;
};

}  // namespace spool::internal::cuda
