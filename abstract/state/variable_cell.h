// The cell behind a Variable, for the contexts and kernels that work on it.
#pragma once

#include <spool/abstract/flag.h>
#include <spool/abstract/layer_path.h>
#include <spool/abstract/tensor.h>
#include <spool/abstract/variable.h>
#include <spool/base/small_vector.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

namespace spool::internal {

class VariableCell final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"VariableCell"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  VariableCell(const TensorSpec& spec, Device device, std::weak_ptr<const Tensor> holders = {});

  // Never reused.
  uint64_t serial() const { return serial_; }

  // What the copies of the Variable that made it share. Those from Variable::FromCell do not.
  const std::weak_ptr<const Tensor>& holders() const { return holders_; }

  const Flag& frozen() const { return frozen_; }
  // The path of the module that holds the variable.
  const LayerPath& layer() const { return layer_; }

  // It changes whenever the value may have.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }

  Tensor Load() const;
  // Needs a WriteLock.
  void Store(Tensor value) const;

  absl::Status CopyToHost(void* destination) const override;

 private:
  friend class Transaction;
  friend class WriteLock;

  // Needs `mutex_`.
  void NoteChange() const { version_.store(version() + 1, std::memory_order_release); }

  uint64_t serial_;
  std::weak_ptr<const Tensor> holders_;
  Flag frozen_{false};
  LayerPath layer_;
  // How many snapshots are waiting for `writer_mutex_`.
  mutable std::atomic<int> waiting_ = 0;
  // Writers take turns through this one, for all of their work. Readers never wait for it.
  mutable std::recursive_mutex writer_mutex_;
  // Guards `value_`, and its elements while they are written over.
  mutable std::recursive_mutex mutex_;
  mutable Tensor value_;
  mutable std::atomic<uint64_t> version_ = 0;
};

// Keeps other threads from writing some variables. A thread that holds a variable's lock may take it again.
class WriteLock {
 public:
  // Writers give way to a lock that is `urgent`.
  explicit WriteLock(absl::Span<const Variable> variables, bool urgent = false);
  // Locks the variables among the inputs of `op`.
  explicit WriteLock(const AbstractOperation& op);
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;
  ~WriteLock();

 private:
  void Add(const Tensor& cell);
  void LockAll(bool urgent);

  SmallVector<const VariableCell*, 8> cells_;
};

// The values that `variables` had at one moment, between the transactions of other threads.
TensorList Snapshot(absl::Span<const Variable> variables);

// The error for a cell that is empty.
absl::Status NeverAssigned();

// Refuses a tensor that is not a variable's cell.
absl::Status CheckIsCell(const Tensor& tensor);

}  // namespace spool::internal
