#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/job.h>

namespace spool::internal::cuda {

absl::Status CudaHandle::status() const {
  if (!pending_checks_) return absl::OkStatus();
  const Gpu::Lock lock(gpu_);
  const absl::Status waited = pending_checks_.round->settled ? absl::OkStatus() : gpu_.Wait();
  // The later errors count as seen too: on the CPU, the first would have kept their ops from running.
  absl::Status first;
  for (const auto& [slot, error] : pending_checks_.round->errors) {
    if (pending_checks_.Has(slot)) first.Update(error.status());
  }
  return first.ok() ? waited : first;
}

bool CudaHandle::pending() const {
  if (!pending_checks_) return false;
  const Gpu::Lock lock(gpu_);
  return !pending_checks_.round->settled || pending_checks_.Error().defined();
}

absl::Status CudaHandle::CopyToHost(void* destination) const {
  SPOOL_RETURN_IF_ERROR(status());
  Job job(gpu_);
  const Array elements = job.Dense(Array(*this));
  SPOOL_RETURN_IF_ERROR(job.status());
  return gpu_.Download(destination, elements.data, elements.bytes());
}

Tensor CudaHandle::Alias(const Tensor& keeper) const {
  Tensor alias = MakeTensor<CudaHandle>(gpu_, spec(), keeper, data(), strides());
  const Gpu::Lock lock(gpu_);
  cast<CudaHandle>(alias.handle())->set_pending_checks(pending_checks_);
  return alias;
}

}  // namespace spool::internal::cuda
