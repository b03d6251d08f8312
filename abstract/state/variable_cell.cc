#include <spool/abstract/operation.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/base/message.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace spool::internal {
namespace {

constinit std::atomic<uint64_t> next_serial = 0;

}  // namespace

VariableCell::VariableCell(const TensorSpec& spec, Device device, std::weak_ptr<const Tensor> holders)
    : AbstractTensorHandle(kKind, spec, device), serial_(next_serial++), holders_(std::move(holders)) {}

Tensor VariableCell::Load() const {
  const std::lock_guard lock(mutex_);
  return value_;
}

void VariableCell::Store(Tensor value) const {
  const std::lock_guard lock(mutex_);
  std::swap(value_, value);
  NoteChange();
}

absl::Status VariableCell::CopyToHost(void* destination) const {
  const Tensor value = Load();
  return value.defined() ? value.handle()->CopyToHost(destination) : NeverAssigned();
}

WriteLock::WriteLock(absl::Span<const Variable> variables, bool urgent) {
  cells_.reserve(variables.size());
  for (const Variable& variable : variables) Add(variable.cell());
  LockAll(urgent);
}

WriteLock::WriteLock(const AbstractOperation& op) {
  for (int i = 0; i < op.num_inputs(); ++i) Add(op.input(i));
  LockAll(/*urgent=*/false);
}

WriteLock::~WriteLock() {
  for (const VariableCell* cell : cells_) cell->writer_mutex_.unlock();
}

void WriteLock::Add(const Tensor& cell) {
  if (isa<VariableCell>(cell.handle())) cells_.emplace_back(cast<VariableCell>(cell.handle()));
}

void WriteLock::LockAll(bool urgent) {
  // Everybody locks in one order, so that two writers cannot wait for each other.
  if (!std::ranges::is_sorted(cells_)) std::ranges::sort(cells_);
  for (const VariableCell* cell : cells_) {
    // A mutex is not fair, so a training loop would take it again before a waiting thread has woken. The pause is
    // bounded, since that thread may be waiting for this one.
    if (!urgent && cell->waiting_ > 0) [[unlikely]]
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (urgent) ++cell->waiting_;
    cell->writer_mutex_.lock();
    if (urgent) --cell->waiting_;
  }
}

TensorList Snapshot(absl::Span<const Variable> variables) {
  const WriteLock lock(variables, /*urgent=*/true);
  return {variables.begin(), variables.end()};
}

absl::Status NeverAssigned() {
  return absl::FailedPreconditionError("the variable was created in a traced function, and has no value outside it");
}

absl::Status CheckIsCell(const Tensor& tensor) {
  return isa<VariableCell>(tensor.handle()) ? absl::OkStatus() : Invalid("needs a variable, but got ", tensor);
}

}  // namespace spool::internal
