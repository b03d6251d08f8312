#include <spool/backends/cuda/driver.h>
#include <spool/base/message.h>
#include <spool/devices/cuda.h>
#include <spool/devices/registry.h>

#include <atomic>

namespace spool {

absl::StatusOr<Device> EnableCuda() {
  const absl::StatusOr<int> count = CudaContext::Count();
  if (!count.ok()) return internal::Prefixed("EnableCuda", count.status());
  // In a job of several ranks, some GPUs may be closed to this one.
  static constinit std::atomic<int> usable = -1;
  absl::Status refusal;
  for (int ordinal = 0; ordinal < *count && usable < 0; ++ordinal) {
    const absl::Status tried = internal::cuda::TryKernel(ordinal);
    if (tried.ok()) usable = ordinal;
    refusal.Update(tried);
  }
  if (usable < 0) {
    return absl::UnavailableError(
        internal::Text("EnableCuda: no GPU runs a kernel of this build; does SPOOL_CUDA_ARCHITECTURES name yours? ",
                       refusal.message()));
  }
  for (int ordinal = 0; ordinal < *count; ++ordinal) {
    const absl::StatusOr<CudaContext*> context = CudaContext::Open(ordinal);
    SPOOL_RETURN_IF_ERROR(context.status());
    SPOOL_RETURN_IF_ERROR(AddDevice(**context));
  }
  return Device(internal::Text("cuda:", usable.load()));
}

}  // namespace spool
