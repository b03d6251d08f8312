// The handle of a tensor in a GPU's memory.
#pragma once

#include <spool/backends/cuda/gpu.h>
#include <spool/backends/device/stored_handle.h>

namespace spool::internal::cuda {

class CudaHandle final : public StoredHandle {
 public:
  static constexpr Kind kKind{"CudaHandle", &StoredHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  CudaHandle(Gpu& gpu, const TensorSpec& spec, Buffer&& buffer)
      : StoredHandle(kKind, spec, gpu.device(), std::move(buffer)), gpu_(gpu) {}
  CudaHandle(Gpu& gpu, const TensorSpec& spec, const Tensor& owner, void* data, const Dims& strides)
      : StoredHandle(kKind, spec, gpu.device(), owner, data, strides), gpu_(gpu) {}

  // Both need the GPU's lock. Only the op that makes a value sets them.
  const PendingChecks& pending_checks() const { return pending_checks_; }
  void set_pending_checks(const PendingChecks& pending) const { pending_checks_ = pending; }

  absl::Status status() const override;
  bool pending() const override;
  absl::Status CopyToHost(void* destination) const override;
  Tensor Alias(const Tensor& keeper) const override;

 private:
  Gpu& gpu_;
  mutable PendingChecks pending_checks_;
};

}  // namespace spool::internal::cuda
