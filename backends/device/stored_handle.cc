#include <spool/backends/device/stored_handle.h>

namespace spool::internal {

StoredHandle::StoredHandle(const Kind& kind, const TensorSpec& spec, Device device, const Tensor& owner, void* data,
                           const Dims& strides)
    : StridedHandle(kind, spec, device, data, strides) {
  // Views never chain, so freeing one does not recurse.
  const auto* viewed = dyn_cast<StoredHandle>(owner.handle());
  owner_ = viewed != nullptr && viewed->owner_.defined() ? viewed->owner_ : owner;
}

}  // namespace spool::internal
