#include <spool/backends/device/device_context.h>
#include <spool/backends/device/in_place_update.h>
#include <spool/backends/device/stored_handle.h>
#include <spool/base/message.h>

#include <algorithm>

namespace spool::internal {

InPlaceUpdate::InPlaceUpdate(const AbstractOperation& op) : op_(op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (const auto* cell = dyn_cast<VariableCell>(op.input(i).handle())) locked_.push_back(cell);
  }
  // In one order for everybody, so that two updates cannot wait for each other.
  std::ranges::sort(locked_);
  repeats_ = std::ranges::adjacent_find(locked_) != locked_.end();
  if (repeats_) locked_.clear();
  for (const VariableCell* cell : locked_) cell->mutex().lock();
}

InPlaceUpdate::~InPlaceUpdate() {
  for (const VariableCell* cell : locked_) cell->mutex().unlock();
}

absl::Status InPlaceUpdate::Prepare(absl::FunctionRef<Tensor(const Tensor&)> clone) {
  if (repeats_) return Invalid("a variable is listed twice");
  values_.reserve(op_.num_inputs());
  for (int i = 0; i < op_.num_inputs(); ++i) {
    const auto* cell = dyn_cast<VariableCell>(op_.input(i).handle());
    const Tensor& value = cell != nullptr ? cell->locked_value() : op_.input(i);
    if (!value.defined()) return NeverAssigned();
    const auto* stored = dyn_cast<StoredHandle>(value.handle());
    const bool serves = cell == nullptr || (stored != nullptr && stored->unique() && stored->writable());
    if (!values_.emplace_back(serves ? value : clone(value)).defined()) return OutOfMemory(value.spec());
  }
  return absl::OkStatus();
}

void InPlaceUpdate::Commit() {
  for (int i = 0; i < op_.num_inputs(); ++i) {
    if (const auto* cell = dyn_cast<VariableCell>(op_.input(i).handle())) cell->locked_value() = std::move(values_[i]);
  }
}

}  // namespace spool::internal
