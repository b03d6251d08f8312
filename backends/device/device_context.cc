#include <spool/abstract/execution/function_library.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/backends/device/allocator.h>
#include <spool/backends/device/device_context.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/ops/op_list.h>

namespace spool {

DeviceContext::DeviceContext(const Kind& kind, Device device, std::unique_ptr<internal::MemorySource> memory)
    : AbstractContext(kind),
      device_(device),
      allocator_(memory != nullptr ? internal::Allocator::Create(std::move(memory)) : nullptr),
      functions_(std::make_unique<internal::FunctionLibrary>()) {}

DeviceContext::~DeviceContext() = default;

MemoryStats DeviceContext::memory() const { return allocator_->stats(); }
void DeviceContext::ResetPeakMemory() { allocator_->ResetPeak(); }
void DeviceContext::ReleaseCachedMemory() { allocator_->ReleaseCache(); }
void DeviceContext::SetMemoryLimit(int64_t bytes) { allocator_->SetLimit(bytes); }

absl::Status DeviceContext::RegisterFunction(FunctionPtr function) {
  if (function != nullptr && FindOp(function->name()) != nullptr) {
    return absl::AlreadyExistsError(
        internal::Text("RegisterFunction: \"", function->name(), "\" is the name of an op"));
  }
  return functions_->Register(std::move(function));
}

absl::Status DeviceContext::RemoveFunction(std::string_view name) { return functions_->Remove(name); }
FunctionPtr DeviceContext::FindFunction(std::string_view name) const { return functions_->Find(name); }
const OpDef* DeviceContext::FindOp(std::string_view name) const { return ops::Find(name); }

namespace internal {
absl::Status CheckIsPlain(const AbstractOperation& op, const Tensor& input) {
  if (const auto* wrapper = dyn_cast<WrapperHandle>(input.handle())) return wrapper->StrayError();
  if (isa<VariableCell>(input.handle()) && !op.def().uses_variables()) {
    return Invalid("got a variable in place of its value; Read it first");
  }
  return absl::OkStatus();
}

absl::Status OutOfMemory(const TensorSpec& wanted) {
  return absl::ResourceExhaustedError(
      Text("out of memory for ", wanted, " (", wanted.shape.Product() * SizeOf(wanted.dtype), " bytes)"));
}

absl::Status NoSuchDevice(Device device) {
  return absl::NotFoundError(Text("there is no device ", Quoted(device.name()),
                                  device.name().starts_with("cuda:")  ? "; EnableCuda makes the GPUs known"
                                  : device.name().starts_with("cpu:") ? "; EnableCpus makes more known"
                                                                      : ""));
}

absl::Status CheckInputsArePlain(const AbstractOperation& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (const absl::Status plain = CheckIsPlain(op, op.input(i)); !plain.ok()) return op.Blame(plain);
  }
  return absl::OkStatus();
}

}  // namespace internal
}  // namespace spool
