// The handle of a tensor in host memory.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/backends/allocator.h>

namespace spool::internal {

class CpuHandle final : public StridedHandle {
 public:
  static constexpr Kind kKind{"CpuHandle", &StridedHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  static constexpr int64_t kInlineBytes = 64;

  // Keeps up to kInlineBytes of elements in the handle itself.
  CpuHandle(const TensorSpec& spec, Device device) : StridedHandle(kKind, spec, device, inline_) {}
  CpuHandle(const TensorSpec& spec, Device device, Buffer&& buffer)
      : StridedHandle(kKind, spec, device, buffer.data()), buffer_(std::move(buffer)) {}
  // A view of memory that `owner` keeps alive.
  CpuHandle(const TensorSpec& spec, Device device, const Tensor& owner, void* data, const Dims& strides);

  // Whether the holder of the only reference to this handle may write over its elements.
  bool writable() const {
    return dense() && (!owner_.defined() || (isa<CpuHandle>(owner_.handle()) && owner_.handle()->unique()));
  }

  absl::Status CopyToHost(void* destination) const override;

 private:
  Buffer buffer_;
  Tensor owner_;
  alignas(64) char inline_[kInlineBytes];
};

}  // namespace spool::internal
