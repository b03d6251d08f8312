#include <spool/backends/cpu/cpu_handle.h>
#include <spool/backends/cpu/strided_reader.h>

namespace spool::internal {

absl::Status CpuHandle::CopyToHost(void* destination) const {
  CopyInRowMajorOrder(*this, destination);
  return absl::OkStatus();
}

Tensor CpuHandle::Alias(const Tensor& keeper) const {
  return MakeTensor<CpuHandle>(spec(), device(), keeper, data(), strides());
}

}  // namespace spool::internal
