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
  bool writable() const { return dense() && alone(); }
  // Whether no other handle refers to its memory.
  bool alone() const { return !owner_.defined() || (isa<StoredHandle>(owner_.handle()) && owner_.handle()->unique()); }

  // What keeps the memory of a view alive. Undefined if this is no view.
  const Tensor& owner() const { return owner_; }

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

// Whether a result like `spec` can be written over `tensor`, by the holder of a reference to it.
inline bool IsSpare(const Tensor& tensor, const TensorSpec& spec) {
  const auto* stored = dyn_cast<StoredHandle>(tensor.handle());
  return stored != nullptr && stored->unique() && stored->writable() && stored->spec() == spec;
}

// Whether the holder of `read`, the value of one of the transaction's variables, may write over it. If so, the
// variable's readers now wait.
bool Borrow(Transaction& transaction, const StoredHandle& read);

}  // namespace spool::internal
