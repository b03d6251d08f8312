// CpuContext: runs ops on the host's cores.
#pragma once

#include <spool/abstract/context.h>
#include <spool/backends/cpu/memory_stats.h>
#include <spool/backends/cpu/thread_pool.h>

#include <memory>
#include <string_view>

namespace spool {
namespace internal {
class CpuDevice;
class FunctionLibrary;
}  // namespace internal

struct CpuOptions {
  // The most threads that one op uses, counting the caller's. With 1, none is ever started. If not positive,
  // SPOOL_NUM_THREADS, or else the cores that the process may use. Results do not depend on it.
  int threads = 0;
  // Use this pool instead. It must outlive the context.
  ThreadPool* pool = nullptr;
};

// Several threads may use one context at once. Its tensors may outlive it, and other CPU contexts accept them.
class CpuContext final : public AbstractContext {
 public:
  static constexpr Kind kKind{"CpuContext"};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  explicit CpuContext(const CpuOptions& options = {});
  ~CpuContext() override;

  int threads() const;
  // The instruction set that the kernels use on this machine, such as "AVX2".
  std::string_view instruction_set() const;

  MemoryStats memory() const;
  // Starts the peak again from the bytes that are live now.
  void ResetPeakMemory();
  // Returns the cached blocks to the system.
  void ReleaseCachedMemory();

  // For compiled graphs, which call the kernels themselves.
  const internal::CpuDevice& device() const { return *device_; }

  OperationPtr CreateOperation() override;
  absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) override;
  absl::Status RegisterFunction(FunctionPtr function) override;
  absl::Status RemoveFunction(std::string_view name) override;
  FunctionPtr FindFunction(std::string_view name) const override;
  const OpDef* FindOp(std::string_view name) const override;

 private:
  std::unique_ptr<internal::CpuDevice> device_;
  std::unique_ptr<internal::FunctionLibrary> functions_;
};

}  // namespace spool
