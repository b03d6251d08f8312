// Transaction: reads some variables, computes their next values and assigns them, as one step.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/abstract/state/variable_cell.h>

#include <absl/types/span.h>

namespace spool::internal {

// While it lasts, no other thread writes its variables, and their values are on loan: an update op on this thread may
// write over one that only the variable and the op refer to. That stays invisible. Readers wait from the first such
// write, and the writes are taken back unless Commit succeeds.
//
//   Transaction transaction({&table, 1});
//   return transaction.Commit({Scatter(ReadNow(table), indices, rows, 0)});
class Transaction {
 public:
  // The variables must outlive it. It locks them sooner if it is given them `sorted` by the address of their cells too.
  explicit Transaction(absl::Span<const Variable> variables, absl::Span<const Variable> sorted = {});
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  // Promises that only one more op comes before Commit, and that it fails before it writes or not at all. That op may
  // write over the values even if it has no Undo.
  void BeginLastOp() { in_last_op_ = true; }

  // Assigns a value to each variable, in the current context. Gives the result of that op. A variable that has been
  // seized needs none.
  Tensor Commit(absl::Span<const Tensor> values);

  // What follows is for devices.

  bool in_last_op() const { return in_last_op_; }

  // Looks for the value on loan for which `is_only_sharer` holds: only it and the caller's tensor refer to the caller's
  // memory. If there is one, its readers now wait.
  bool Claim(absl::FunctionRef<bool(const AbstractTensorHandle& value)> is_only_sharer);

  // The value of variable `i`, or null, with no reference to it. Its readers now wait.
  const AbstractTensorHandle* Seize(size_t i);

  // For the value that was claimed last: `undo` is ready to execute, and writes the elements of `saved` back.
  void Journal(OperationPtr undo, Tensor saved);

  size_t journal_size() const { return journal_.size(); }

 private:
  struct Loan {
    bool claimed = false;
    int64_t journalled_bytes = 0;
  };

  const VariableCell* CellAt(size_t i) const { return dyn_cast<VariableCell>(variables_[i].cell().handle()); }

  absl::Span<const Variable> variables_;
  WriteLock lock_;
  Transaction* outer_;
  // One for each variable, once there has been a claim.
  PooledVector<Loan> loans_;
  size_t last_claim_ = 0;
  PooledVector<std::pair<OperationPtr, Tensor>> journal_;
  bool in_last_op_ = false;
};

// variable.Read(), without running an op where no decorator could see one.
Tensor ReadNow(const Variable& variable);

}  // namespace spool::internal
