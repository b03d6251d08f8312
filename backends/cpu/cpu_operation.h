// Executes one op on the CPU: checks it, finds room for its results, and calls its kernel.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel.h>

namespace spool::internal {

class CpuOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"CpuOperation"};
  static bool classof(const AbstractOperation* operation) { return &operation->kind() == &kKind; }

  CpuOperation(AbstractContext* context, const CpuDevice& device)
      : AbstractOperation(kKind, context), device_(device) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override;

 private:
  bool TryAlignedElementwise(absl::Span<Tensor> outputs);
  [[gnu::noinline]] absl::Status ExecuteAny(absl::Span<Tensor> outputs);
  absl::Status RunView(const TensorSpec& spec, Tensor& output) const;
  absl::Status RunKernel(const CpuKernel& kernel, absl::Span<const TensorSpec> specs, absl::Span<Tensor> outputs);
  Tensor AdaptInput(const CpuKernel& kernel, const Tensor& input, const Shape& result) const;

  const CpuDevice& device_;
};

}  // namespace spool::internal
