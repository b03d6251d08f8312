// The cell behind a Variable, for the contexts and kernels that work on it.
#pragma once

#include <spool/abstract/flag.h>
#include <spool/abstract/tensor.h>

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
  void Store(Tensor value) const;

  // For a kernel that updates the value in place. It may use locked_value() while it holds the mutex.
  std::mutex& mutex() const { return mutex_; }
  Tensor& locked_value() const { return value_; }

  absl::Status CopyToHost(void* destination) const override;

 private:
  uint64_t serial_;
  Flag frozen_{false};
  mutable std::mutex mutex_;
  mutable Tensor value_;
};

// The error for a cell that is empty.
absl::Status NeverAssigned();

// Refuses a tensor that is not a variable's cell.
absl::Status CheckIsCell(const Tensor& tensor);

}  // namespace spool::internal
