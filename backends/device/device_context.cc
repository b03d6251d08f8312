#include <spool/abstract/error.h>
#include <spool/abstract/execution/function_library.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/strided_handle.h>
#include <spool/backends/device/allocator.h>
#include <spool/backends/device/device_context.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/ops/array/colocate.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

namespace spool {

DeviceContext::DeviceContext(const Kind& kind, Device device, std::unique_ptr<internal::MemorySource> memory)
    : AbstractContext(kind),
      device_(device),
      allocator_(internal::Allocator::Create(std::move(memory))),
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
namespace {

absl::Status CheckIsPlain(const AbstractOperation& op, const Tensor& input) {
  if (const auto* wrapper = dyn_cast<WrapperHandle>(input.handle())) return wrapper->StrayError();
  if (isa<VariableCell>(input.handle()) && op.def().op_class != OpClass::kState) {
    return Invalid("got a variable in place of its value; Read it first");
  }
  return absl::OkStatus();
}

}  // namespace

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

absl::Status CheckInputsAreOn(Device device, const AbstractOperation& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Tensor& input = op.input(i);
    const bool stored = isa<StridedHandle>(input.handle());
    if (!stored) SPOOL_RETURN_IF_ERROR(CheckIsPlain(op, input));
    if (input.device() == device ? stored || isa<VariableCell>(input.handle()) : isa<ImmediateHandle>(input.handle())) {
      continue;
    }
    return IsElsewhere(input, device);
  }
  return absl::OkStatus();
}

absl::Status Transfer(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  TensorSpec spec;
  SPOOL_RETURN_IF_ERROR(op.CheckSignature(outputs.size()));
  SPOOL_RETURN_IF_ERROR(op.InferOutputs({&spec, 1}));
  const Tensor& input = op.input(0);
  SPOOL_RETURN_IF_ERROR(CheckInputsArePlain(op));

  const Device device = op.attr(attr::kDevice);
  AbstractContext* target = op.context().FindDevice(device);
  if (target == nullptr) target = DefaultContext().FindDevice(device);
  if (!isa<DeviceContext>(target)) return op.Blame(NoSuchDevice(device));

  if (input.device() == device) {
    outputs[0] = input;
  } else if (absl::Status earlier = input.status(); !earlier.ok()) {
    outputs[0] = MakeTensor<ErrorHandle>(std::move(earlier), /*seen=*/false);
  } else {
    absl::StatusOr<Tensor> copy = cast<DeviceContext>(target)->CopyFromDevice(*input.handle());
    if (!copy.ok()) return op.Blame(copy.status());
    outputs[0] = *std::move(copy);
  }
  return absl::OkStatus();
}

}  // namespace internal
}  // namespace spool
