#include <spool/abstract/state/transaction.h>
#include <spool/backends/device/stored_handle.h>

namespace spool::internal {
namespace {

// Whether the memory of `input` has no other users than an op, which holds `input`, and a variable, which holds
// `value`.
bool IsSharedOnlyWith(const StoredHandle& input, const AbstractTensorHandle& value) {
  if (&value == &input) return input.references() == 2 && input.writable();
  const auto* owner = dyn_cast<StoredHandle>(input.owner().handle());
  if (owner == nullptr || owner->references() != 2 || !input.unique() || !input.dense()) return false;
  const auto* view = dyn_cast<StoredHandle>(&value);
  return &value == owner || (view != nullptr && view->owner().handle() == owner && view->unique());
}

}  // namespace

StoredHandle::StoredHandle(const Kind& kind, const TensorSpec& spec, Device device, const Tensor& owner, void* data,
                           const Dims& strides)
    : StridedHandle(kind, spec, device, data, strides) {
  // Views never chain, so freeing one does not recurse.
  const auto* viewed = dyn_cast<StoredHandle>(owner.handle());
  owner_ = viewed != nullptr && viewed->owner_.defined() ? viewed->owner_ : owner;
}

bool Borrow(Transaction& transaction, const StoredHandle& read) {
  return read.references() <= 2 &&
         transaction.Claim([&](const AbstractTensorHandle& value) { return IsSharedOnlyWith(read, value); });
}

}  // namespace spool::internal
