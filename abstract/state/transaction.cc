#include <spool/abstract/decorator.h>
#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/transaction.h>

namespace spool::internal {

Transaction::Transaction(absl::Span<const Variable> variables, absl::Span<const Variable> sorted)
    : variables_(variables),
      lock_(sorted.empty() ? variables : sorted),
      outer_(std::exchange(ambient.transaction, this)) {}

Transaction::~Transaction() {
  ambient.transaction = outer_;
  for (; !journal_.empty(); journal_.pop_back()) {
    // On a GPU, saving and restoring meet the bad index that the update did, which has been reported already.
    const auto& [undo, saved] = journal_.back();
    saved.status().IgnoreError();
    Tensor restored;
    if (undo->Execute({&restored, 1}).ok()) restored.status().IgnoreError();
  }
  for (size_t i = 0; i < loans_.size(); ++i) {
    if (!loans_[i].claimed) continue;
    CellAt(i)->NoteChange();
    CellAt(i)->mutex_.unlock();
  }
}

Tensor Transaction::Commit(absl::Span<const Tensor> values) {
  const TensorDeviceScope placed(variables_.empty() ? Tensor() : variables_[0].cell());
  OpCall assign(ops::kAssignVariables);
  for (size_t i = 0; i < values.size(); ++i) {
    const bool claimed = i < loans_.size() && loans_[i].claimed;
    if (claimed && !values[i].defined()) continue;
    // A GPU finds some errors later, and by then it would be too late to take the writes back.
    if (!journal_.empty() && IsPending(values[i]) && !values[i].ok()) {
      return MakeTensor<ErrorHandle>(values[i].status(), /*seen=*/false);
    }
    const bool in_place = claimed && CellAt(i)->value_.handle() == values[i].handle();
    if (!in_place) assign.Add(variables_[i].cell()).Add(values[i]);
  }
  Tensor result = assign.Run();
  if (!CarriesError(result)) journal_.clear();
  return result;
}

bool Transaction::Claim(absl::FunctionRef<bool(const AbstractTensorHandle&)> is_only_sharer) {
  loans_.resize(variables_.size());
  // Claims mostly come in the order of the variables.
  for (size_t tried = 0; tried < loans_.size();
       ++tried, last_claim_ = last_claim_ + 1 < loans_.size() ? last_claim_ + 1 : 0) {
    const VariableCell* cell = CellAt(last_claim_);
    if (cell == nullptr || !cell->value_.defined() || !is_only_sharer(*cell->value_.handle())) continue;
    // Once the journal is as large as the value, one copy of the value is the better way to keep it.
    if (loans_[last_claim_].journalled_bytes > cell->size() * SizeOf(cell->dtype())) return false;
    // A reader may come just before the lock is taken.
    return is_only_sharer(*Seize(last_claim_));
  }
  return false;
}

const AbstractTensorHandle* Transaction::Seize(size_t i) {
  if (loans_.empty()) loans_.resize(variables_.size());
  const VariableCell* cell = CellAt(i);
  if (!std::exchange(loans_[i].claimed, true)) cell->mutex_.lock();
  cell->NoteChange();
  return cell->value_.handle();
}

void Transaction::Journal(OperationPtr undo, Tensor saved) {
  constexpr int64_t kBytesOfAnEntry = 2048;
  loans_[last_claim_].journalled_bytes += saved.size() * SizeOf(saved.dtype()) + kBytesOfAnEntry;
  journal_.emplace_back(std::move(undo), std::move(saved));
}

Tensor ReadNow(const Variable& variable) {
  const auto* cell = dyn_cast<VariableCell>(variable.cell().handle());
  Tensor value = cell != nullptr && !isa<DecoratorContext>(&CurrentContext()) ? cell->Load() : Tensor();
  return value.defined() ? std::move(value) : variable.Read();
}

}  // namespace spool::internal
