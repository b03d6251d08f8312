#include <spool/abstract/function_library.h>
#include <spool/abstract/message.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cpu/cpu_operation.h>
#include <spool/ops/op_list.h>

#include <cstring>

namespace spool {

CpuContext::CpuContext(const CpuOptions& options)
    : AbstractContext(kKind),
      device_(std::make_unique<internal::CpuDevice>(options.threads, options.pool)),
      functions_(std::make_unique<internal::FunctionLibrary>()) {}

CpuContext::~CpuContext() = default;

int CpuContext::threads() const { return device_->threads(); }

std::string_view CpuContext::instruction_set() const { return device_->simd().instruction_set; }

MemoryStats CpuContext::memory() const { return device_->allocator().stats(); }

void CpuContext::ResetPeakMemory() { device_->allocator().ResetPeak(); }

void CpuContext::ReleaseCachedMemory() { device_->allocator().ReleaseCache(); }

OperationPtr CpuContext::CreateOperation() { return OperationPtr(new internal::CpuOperation(this, *device_)); }

absl::StatusOr<Tensor> CpuContext::CopyFromHost(const TensorSpec& spec, const void* elements) {
  SPOOL_RETURN_IF_ERROR(CheckShape(spec.shape));
  Tensor copy = device_->Allocate(spec);
  if (!copy.defined()) return internal::OutOfMemory(spec);
  if (copy.size() > 0) std::memcpy(internal::ArrayOf(copy).data(), elements, copy.size() * SizeOf(spec.dtype));
  return copy;
}

absl::Status CpuContext::RegisterFunction(FunctionPtr function) {
  if (function != nullptr && FindOp(function->name()) != nullptr) {
    return absl::AlreadyExistsError(
        internal::Text("RegisterFunction: \"", function->name(), "\" is the name of an op"));
  }
  return functions_->Register(std::move(function));
}

absl::Status CpuContext::RemoveFunction(std::string_view name) { return functions_->Remove(name); }

FunctionPtr CpuContext::FindFunction(std::string_view name) const { return functions_->Find(name); }

const OpDef* CpuContext::FindOp(std::string_view name) const { return ops::Find(name); }

}  // namespace spool
