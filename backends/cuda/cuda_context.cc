#include <spool/backends/cpu/cpu_handle.h>
#include <spool/backends/cuda/cuda_context.h>
#include <spool/backends/cuda/cuda_operation.h>
#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/program/target.h>
#include <spool/base/message.h>

#include <map>
#include <mutex>
#include <vector>

namespace spool {

namespace cuda = internal::cuda;

absl::StatusOr<int> CudaContext::Count() {
  // A failure leaves it unwritten.
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && count > 0) return count;
  if (error == cudaErrorInsufficientDriver) {
    return absl::UnavailableError(
        internal::Text("there is no NVIDIA driver, or it is too old for CUDA ", CUDART_VERSION / 1000));
  }
  if (error == cudaSuccess || error == cudaErrorNoDevice) return absl::UnavailableError("there is no NVIDIA GPU");
  return absl::UnavailableError(internal::Text("CUDA cannot start: ", cudaGetErrorString(error)));
}

absl::StatusOr<CudaContext*> CudaContext::Open(int ordinal) {
  const absl::StatusOr<int> count = Count();
  if (!count.ok()) return internal::Prefixed("CudaContext::Open", count.status());
  if (ordinal < 0 || ordinal >= *count) {
    return absl::NotFoundError(internal::Text("CudaContext::Open: there is no GPU ", ordinal, " among ", *count));
  }
  static constinit std::mutex mutex;
  static auto* const contexts = new std::map<int, CudaContext*>;
  const std::lock_guard lock(mutex);
  CudaContext*& context = (*contexts)[ordinal];
  if (context == nullptr) context = new CudaContext(std::make_unique<cuda::Gpu>(ordinal));
  return context;
}

CudaContext::CudaContext(std::unique_ptr<cuda::Gpu> gpu)
    : DeviceContext(kKind, gpu->device(), gpu->NewMemorySource()),
      gpu_(std::move(gpu)),
      target_(std::make_unique<cuda::GpuTarget>(*gpu_)) {
  gpu_->set_allocator(allocator());
}

CudaContext::~CudaContext() = default;

void CudaContext::AllowTf32(bool allow) {
  const cuda::Gpu::Lock lock(*gpu_);
  gpu_->blas().AllowTf32(allow);
}

absl::Status CudaContext::fusion_status() const {
  const cuda::Gpu::Lock lock(*gpu_);
  return target_->fuser().status();
}

absl::Status CudaContext::library_status(CudaLibrary library) const {
  cuda::Job job(*gpu_);
  return gpu_->libraries().Open(job, library);
}

OperationPtr CudaContext::CreateOperation() { return OperationPtr(new cuda::CudaOperation(this, *gpu_)); }

absl::StatusOr<Tensor> CudaContext::CopyFromHost(const TensorSpec& spec, const void* elements) {
  SPOOL_RETURN_IF_ERROR(internal::CheckShape(spec.shape));
  cuda::Job job(*gpu_);
  Tensor copy = job.Allocate(spec);
  SPOOL_RETURN_IF_ERROR(job.status());
  SPOOL_RETURN_IF_ERROR(gpu_->Upload(internal::ArrayOf(copy).data(), elements, copy.size() * SizeOf(spec.dtype)));
  return copy;
}

absl::StatusOr<Tensor> CudaContext::FillFromHost(const TensorSpec& spec, Filler fill) {
  constexpr int64_t kRunBytes = 16 << 20;
  SPOOL_RETURN_IF_ERROR(internal::CheckShape(spec.shape));
  Tensor result;
  {
    cuda::Job job(*gpu_);
    result = job.Allocate(spec);
    SPOOL_RETURN_IF_ERROR(job.status());
  }
  // `fill` may wait for a disk or a network, so it runs without the GPU's lock.
  const int64_t bytes = result.size() * SizeOf(spec.dtype);
  std::vector<char> run;
  for (int64_t done = 0; done == 0 || done < bytes; done += kRunBytes) {
    run.resize(std::min(kRunBytes, bytes - done));
    SPOOL_RETURN_IF_ERROR(fill(absl::MakeSpan(run)));
    const cuda::Job job(*gpu_);
    SPOOL_RETURN_IF_ERROR(job.status());
    SPOOL_RETURN_IF_ERROR(
        gpu_->Upload(static_cast<char*>(internal::ArrayOf(result).data()) + done, run.data(), std::ssize(run)));
  }
  return result;
}

absl::StatusOr<Tensor> CudaContext::CopyFromDevice(const AbstractTensorHandle& source) {
  const auto* array = dyn_cast<internal::CpuHandle>(&source);
  if (array != nullptr && array->dense()) return CopyFromHost(source.spec(), array->data());
  const std::unique_ptr<char[]> staged(new (std::nothrow) char[source.size() * SizeOf(source.dtype())]);
  if (staged == nullptr) return internal::OutOfMemory(source.spec());
  SPOOL_RETURN_IF_ERROR(source.CopyToHost(staged.get()));
  return CopyFromHost(source.spec(), staged.get());
}

void CudaContext::ReleaseCachedMemory() {
  DeviceContext::ReleaseCachedMemory();
  const cuda::Gpu::Lock lock(*gpu_);
  gpu_->FreeRetired();
  gpu_->FreeLandings();
}

void CudaContext::SetMemoryLimit(int64_t bytes) {
  DeviceContext::SetMemoryLimit(bytes);
  const cuda::Gpu::Lock lock(*gpu_);
  gpu_->FreeRetired();
}

absl::Status CudaContext::Wait() {
  const cuda::Gpu::Lock lock(*gpu_);
  return gpu_->Wait();
}

const internal::Target* CudaContext::target() const { return target_.get(); }

}  // namespace spool
