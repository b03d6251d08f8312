#include <spool/abstract/state/variable_cell.h>
#include <spool/base/message.h>

namespace spool::internal {
namespace {

constinit std::atomic<uint64_t> next_serial = 0;

}  // namespace

VariableCell::VariableCell(const TensorSpec& spec, Device device)
    : AbstractTensorHandle(kKind, spec, device), serial_(next_serial++) {}

Tensor VariableCell::Load() const {
  const std::lock_guard lock(mutex_);
  return value_;
}

void VariableCell::Store(Tensor value) const {
  const std::lock_guard lock(mutex_);
  std::swap(value_, value);
}

absl::Status VariableCell::CopyToHost(void* destination) const {
  const Tensor value = Load();
  return value.defined() ? value.handle()->CopyToHost(destination) : NeverAssigned();
}

absl::Status NeverAssigned() {
  return absl::FailedPreconditionError("the variable was created in a traced function, and has no value outside it");
}

absl::Status CheckIsCell(const Tensor& tensor) {
  return isa<VariableCell>(tensor.handle()) ? absl::OkStatus() : Invalid("needs a variable, but got ", tensor);
}

}  // namespace spool::internal
