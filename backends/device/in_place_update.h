// InPlaceUpdate: for a kernel that writes over the values of variables.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/abstract/state/variable_cell.h>

#include <absl/functional/function_ref.h>

namespace spool::internal {

// Holds the locks of all the variables of an op, so that no reader takes a tensor that is being written over.
class InPlaceUpdate {
 public:
  explicit InPlaceUpdate(const AbstractOperation& op);
  InPlaceUpdate(const InPlaceUpdate&) = delete;
  InPlaceUpdate& operator=(const InPlaceUpdate&) = delete;
  ~InPlaceUpdate();

  // Fills in the values. One that something else refers to is cloned, which gives an undefined tensor if it fails.
  absl::Status Prepare(absl::FunctionRef<Tensor(const Tensor&)> clone);
  // The op's inputs. In place of each variable is a dense tensor with its value, which may be written over.
  TensorList& values() { return values_; }
  // Makes those the variables' values.
  void Commit();

 private:
  const AbstractOperation& op_;
  PooledVector<const VariableCell*> locked_;
  TensorList values_;
  bool repeats_;
};

}  // namespace spool::internal
