// The handle of a tensor in host memory.
#pragma once

#include <spool/backends/device/stored_handle.h>

namespace spool::internal {

class CpuHandle final : public StoredHandle {
 public:
  static constexpr Kind kKind{"CpuHandle", &StoredHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  static constexpr int64_t kInlineBytes = 64;

  // Keeps up to kInlineBytes of elements in the handle itself.
  CpuHandle(const TensorSpec& spec, Device device) : StoredHandle(kKind, spec, device, inline_) {}
  CpuHandle(const TensorSpec& spec, Device device, Buffer&& buffer)
      : StoredHandle(kKind, spec, device, std::move(buffer)) {}
  CpuHandle(const TensorSpec& spec, Device device, const Tensor& owner, void* data, const Dims& strides)
      : StoredHandle(kKind, spec, device, owner, data, strides) {}

  absl::Status CopyToHost(void* destination) const override;
  Tensor Alias(const Tensor& keeper) const override;

 private:
  alignas(64) char inline_[kInlineBytes];
};

}  // namespace spool::internal
