#include <spool/base/message.h>
#include <spool/devices/cuda.h>
#include <spool/devices/registry.h>

namespace spool {

absl::StatusOr<Device> EnableCuda() {
  const absl::StatusOr<int> count = CudaContext::Count();
  if (!count.ok()) return internal::Prefixed("EnableCuda", count.status());
  for (int ordinal = 0; ordinal < *count; ++ordinal) {
    const absl::StatusOr<CudaContext*> context = CudaContext::Open(ordinal);
    SPOOL_RETURN_IF_ERROR(context.status());
    SPOOL_RETURN_IF_ERROR(AddDevice(**context));
  }
  return Device("cuda:0");
}

}  // namespace spool
