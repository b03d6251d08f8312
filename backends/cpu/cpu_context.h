// CpuContext: runs ops on the host's cores.
#pragma once

#include <spool/backends/cpu/instruction_set.h>
#include <spool/backends/cpu/thread_pool.h>
#include <spool/backends/device/device_context.h>

#include <memory>
#include <string_view>

namespace spool {
namespace internal {
class CpuDevice;
}  // namespace internal

struct CpuOptions {
  // The most threads that one op uses, counting the caller's. With 1, none is ever started. If not positive,
  // SPOOL_NUM_THREADS, or else the cores that the process may use, within its cgroup's quota. Results do not depend on
  // it.
  int threads = 0;
  // Use this pool instead. It must outlive the context.
  ThreadPool* pool = nullptr;
  // The kernels use no wider one than this. Results can differ between them, by rounding.
  InstructionSet widest = InstructionSet::kAvx512;
  // Its device is "cpu:<ordinal>".
  int ordinal = 0;
};

// Its tensors may outlive it, and other contexts of the same device accept them.
class CpuContext final : public DeviceContext {
 public:
  static constexpr Kind kKind{"CpuContext", &DeviceContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // It starts no thread until an op needs one.
  explicit CpuContext(const CpuOptions& options = {});
  ~CpuContext() override;

  // How many threads one op may use.
  int threads() const;
  // The instruction set that the kernels use on this machine, such as "AVX2".
  std::string_view instruction_set() const;

  // For compiled graphs, which call the kernels themselves.
  const internal::CpuDevice& cpu() const { return *cpu_; }

  OperationPtr CreateOperation() override;
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) override;
  absl::StatusOr<Tensor> FillFromHost(const TensorSpec& spec, Filler fill) override;
  absl::StatusOr<Tensor> CopyFromDevice(const AbstractTensorHandle& source) override;

 private:
  std::unique_ptr<internal::CpuDevice> cpu_;
};

}  // namespace spool
