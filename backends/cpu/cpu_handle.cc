#include <spool/backends/cpu/cpu_handle.h>
#include <spool/backends/cpu/strided_reader.h>

namespace spool::internal {

absl::Status CpuHandle::CopyToHost(void* destination) const {
  StridedReader(*this).Copy(0, size(), destination);
  return absl::OkStatus();
}

Tensor CpuHandle::Alias(const Tensor& keeper) const {
  return MakeTensor<CpuHandle>(spec(), device(), keeper, data(), strides());
}

}  // namespace spool::internal
