#include <spool/backends/cpu/cpu_handle.h>
#include <spool/backends/cpu/strided_reader.h>

namespace spool::internal {

CpuHandle::CpuHandle(const TensorSpec& spec, Device device, const Tensor& owner, void* data, const Dims& strides)
    : StridedHandle(kKind, spec, device, data, strides) {
  // Views never chain, so freeing one does not recurse.
  const auto* viewed = dyn_cast<CpuHandle>(owner.handle());
  owner_ = viewed != nullptr && viewed->owner_.defined() ? viewed->owner_ : owner;
}

absl::Status CpuHandle::CopyToHost(void* destination) const {
  StridedReader(*this).Copy(0, size(), destination);
  return absl::OkStatus();
}

}  // namespace spool::internal
