// Executes one op on a GPU: checks it, finds room for its results, and queues its kernels.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/backends/cuda/launchers/launchers.h>

namespace spool::internal::cuda {

class CudaOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"CudaOperation"};
  static bool classof(const AbstractOperation* operation) { return &operation->kind() == &kKind; }

  CudaOperation(AbstractContext* context, Gpu& gpu) : AbstractOperation(kKind, context), gpu_(gpu) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override;

 private:
  Tensor RunView(Job& job, const TensorSpec& spec) const;
  void RunLauncher(Job& job, Launcher launcher, absl::Span<const TensorSpec> specs, absl::Span<Tensor> outputs);
  absl::Status RunOnHost(absl::Span<Tensor> outputs) const;

  Gpu& gpu_;
};

}  // namespace spool::internal::cuda
