#include <spool/abstract/execution/deferral.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cpu/cpu_operation.h>
#include <spool/backends/cpu/host_memory.h>
#include <spool/base/message.h>

#include <algorithm>

namespace spool {

CpuContext::CpuContext(const CpuOptions& options)
    : DeviceContext(kKind, internal::Text("cpu:", options.ordinal), std::make_unique<internal::HostMemory>()),
      cpu_(std::make_unique<internal::CpuDevice>(device(), allocator(), options.threads, options.pool,
                                                 options.widest)) {}

CpuContext::~CpuContext() {
  // Maps that were put off may still need this device.
  if (internal::ambient.deferral != nullptr) internal::ambient.deferral->Finish();
}

int CpuContext::threads() const { return cpu_->threads(); }
std::string_view CpuContext::instruction_set() const { return cpu_->simd().instruction_set; }

OperationPtr CpuContext::CreateOperation() { return OperationPtr(new internal::CpuOperation(this, *cpu_)); }

absl::StatusOr<Tensor> CpuContext::CopyFromHost(const TensorSpec& spec, const void* elements) {
  return FillFromHost(spec, [elements](absl::Span<char> all) {
    std::copy_n(static_cast<const char*>(elements), all.size(), all.data());
    return absl::OkStatus();
  });
}

absl::StatusOr<Tensor> CpuContext::FillFromHost(const TensorSpec& spec, Filler fill) {
  SPOOL_RETURN_IF_ERROR(internal::CheckShape(spec.shape));
  Tensor result = cpu_->Allocate(spec);
  if (!result.defined()) return internal::OutOfMemory(spec);
  const size_t bytes = result.size() * SizeOf(spec.dtype);
  SPOOL_RETURN_IF_ERROR(fill({static_cast<char*>(internal::ArrayOf(result).data()), bytes}));
  return result;
}

absl::StatusOr<Tensor> CpuContext::CopyFromDevice(const AbstractTensorHandle& source) {
  Tensor copy = cpu_->Allocate(source.spec());
  if (!copy.defined()) return internal::OutOfMemory(source.spec());
  SPOOL_RETURN_IF_ERROR(source.CopyToHost(internal::ArrayOf(copy).data()));
  return copy;
}

}  // namespace spool
