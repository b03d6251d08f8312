// The cell behind a Variable, for the contexts and kernels that work on it.
#pragma once

#include <spool/abstract/flag.h>
#include <spool/abstract/tensor.h>
#include <spool/abstract/variable.h>
#include <spool/base/small_vector.h>

#include <cstdint>
#include <mutex>

namespace spool::internal {

class VariableCell final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"VariableCell"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  VariableCell(const TensorSpec& spec, Device device);

  // Never reused.
  uint64_t serial() const { return serial_; }

  const Flag& frozen() const { return frozen_; }

  Tensor Load() const;
  // Needs a WriteLock.
  void Store(Tensor value) const;

  absl::Status CopyToHost(void* destination) const override;

 private:
  friend class Transaction;
  friend class WriteLock;

  uint64_t serial_;
  Flag frozen_{false};
  // Writers take turns through this one, for all of their work. Readers never wait for it.
  mutable std::recursive_mutex writer_mutex_;
  // Guards `value_`, and its elements while they are written over.
  mutable std::recursive_mutex mutex_;
  mutable Tensor value_;
};

// Keeps other threads from writing some variables. A thread that holds a variable's lock may take it again.
class WriteLock {
 public:
  explicit WriteLock(absl::Span<const Variable> variables);
  // Locks the variables among the inputs of `op`.
  explicit WriteLock(const AbstractOperation& op);
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;
  ~WriteLock();

 private:
  void Add(const Tensor& cell);
  void LockAll();

  SmallVector<const VariableCell*, 8> cells_;
};

// The error for a cell that is empty.
absl::Status NeverAssigned();

// Refuses a tensor that is not a variable's cell.
absl::Status CheckIsCell(const Tensor& tensor);

}  // namespace spool::internal
