#include <spool/backends/device/stored_handle.h>
#include <spool/ops/op_list.h>

namespace spool::internal {

StoredHandle::StoredHandle(const Kind& kind, const TensorSpec& spec, Device device, const Tensor& owner, void* data,
                           const Dims& strides)
    : StridedHandle(kind, spec, device, data, strides) {
  // Views never chain, so freeing one does not recurse.
  const auto* viewed = dyn_cast<StoredHandle>(owner.handle());
  owner_ = viewed != nullptr && viewed->owner_.defined() ? viewed->owner_ : owner;
}

Tensor TakeExpiringInput(AbstractOperation& op, const TensorSpec& result) {
  for (int i = 0; i < op.num_inputs() && IsBuiltInElementwise(op.def()); ++i) {
    if (!op.input_arg(i).expiring()) continue;
    const auto* handle = dyn_cast<StoredHandle>(op.input(i).handle());
    if (handle != nullptr && handle->writable() && handle->spec() == result) return op.input_arg(i).Take();
  }
  return {};
}

}  // namespace spool::internal
