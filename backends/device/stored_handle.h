// StoredHandle: the part of a device's tensors that owns or views its memory.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/abstract/strided_handle.h>
#include <spool/backends/device/allocator.h>

namespace spool::internal {

class StoredHandle : public StridedHandle {
 public:
  static constexpr Kind kKind{"StoredHandle", &StridedHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return handle->kind().Is(kKind); }

  // Whether the holder of the only reference to this handle may write over its elements.
  bool writable() const {
    return dense() && (!owner_.defined() || (isa<StoredHandle>(owner_.handle()) && owner_.handle()->unique()));
  }

 protected:
  StoredHandle(const Kind& kind, const TensorSpec& spec, Device device, void* own_elements)
      : StridedHandle(kind, spec, device, own_elements) {}
  StoredHandle(const Kind& kind, const TensorSpec& spec, Device device, Buffer&& buffer)
      : StridedHandle(kind, spec, device, buffer.data()), buffer_(std::move(buffer)) {}
  // A view of memory that `owner` keeps alive.
  StoredHandle(const Kind& kind, const TensorSpec& spec, Device device, const Tensor& owner, void* data,
               const Dims& strides);

 private:
  Buffer buffer_;
  Tensor owner_;
};

// An input that an elementwise op can write its result over, since nothing else needs it. Undefined if there is none.
Tensor TakeExpiringInput(AbstractOperation& op, const TensorSpec& result);

}  // namespace spool::internal
