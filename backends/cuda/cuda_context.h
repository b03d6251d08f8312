// CudaContext: runs ops on one NVIDIA GPU. Link spool::cuda to use it.
#pragma once

#include <spool/backends/cuda/cuda_library.h>
#include <spool/backends/device/device_context.h>

#include <memory>

namespace spool {
namespace internal::cuda {
class Gpu;
class GpuTarget;
}  // namespace internal::cuda

// An op is queued on the context's stream, and returns before it has run. Reading a value waits for it.
class CudaContext final : public DeviceContext {
 public:
  static constexpr Kind kKind{"CudaContext", &DeviceContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // How many GPUs there are. If there is none, or no driver, the error says so.
  static absl::StatusOr<int> Count();
  // The one context of a GPU, which lasts as long as the process. It takes nothing on that GPU until its first op.
  static absl::StatusOr<CudaContext*> Open(int ordinal = 0);

  // Lets f32 matrix products and convolutions round their operands to TF32, for tensor cores. A recorded step keeps its
  // setting.
  void AllowTf32(bool allow);
  // An error if compiled functions have had to run their chains op by op, as they do without NVRTC.
  absl::Status fusion_status() const;

  // Loads one of NVIDIA's libraries, as its first use would. An error says why it is not in use.
  absl::Status library_status(CudaLibrary library) const;

  // For NCCL, which queues work of its own.
  internal::cuda::Gpu& gpu() const { return *gpu_; }

  OperationPtr CreateOperation() override;
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) override;
  absl::StatusOr<Tensor> FillFromHost(const TensorSpec& spec, Filler fill) override;
  absl::StatusOr<Tensor> CopyFromDevice(const AbstractTensorHandle& source) override;
  void ReleaseCachedMemory() override;
  void SetMemoryLimit(int64_t bytes) override;
  absl::Status Wait() override;
  const internal::Target* target() const override;
  void Release() override {}

 private:
  explicit CudaContext(std::unique_ptr<internal::cuda::Gpu> gpu);
  ~CudaContext() override;

  std::unique_ptr<internal::cuda::Gpu> gpu_;
  std::unique_ptr<internal::cuda::GpuTarget> target_;
};

}  // namespace spool
