// Variable: a tensor that can be replaced, such as a model's weight.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/abstract/tensor.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <memory>

namespace spool {

// A shared cell that holds a tensor of a fixed dtype, shape and device. Copies refer to the same cell. Reading and
// assigning are ops, so every context sees them, and both are safe from any thread.
class Variable {
 public:
  // An undefined variable, which stands for "none".
  Variable() = default;
  // If `initial` carries an error, so does every read.
  explicit Variable(const Tensor& initial);

  // The present value, which later assignments leave alone.
  Tensor Read() const;
  operator Tensor() const { return Read(); }
  // Stores the plain value: no derivative passes through an assignment. On failure the old value stays.
  absl::Status Assign(const Tensor& value) const;

  // Optimizers leave a frozen variable alone. A compiled function follows this as it does a Flag.
  bool frozen() const;
  void SetFrozen(bool frozen) const;

  // False for one that stands for "none".
  bool defined() const { return cell_ != nullptr; }
  // The error of its initial value, if that had one.
  absl::Status status() const { return cell().status(); }
  // The dtype, shape and device of its value, which never change.
  const TensorSpec& spec() const { return cell().spec(); }
  DType dtype() const { return cell().dtype(); }
  const Shape& shape() const { return cell().shape(); }
  Device device() const { return cell().device(); }
  // Whether the two are copies of one variable.
  bool SharesCellWith(const Variable& other) const { return cell().handle() == other.cell().handle(); }

  // The cell itself, as the input of an op that reads or writes it.
  const Tensor& cell() const { return cell_ != nullptr ? *cell_ : NoCell(); }
  // The reverse. Undefined for any other tensor.
  static Variable FromCell(const Tensor& cell);

 private:
  static const Tensor& NoCell();

  // Its count is that of the program's own copies, apart from the graphs and tapes that refer to the cell.
  std::shared_ptr<const Tensor> cell_;
};

// Assigns values[i] to variables[i]: all of them or, on failure, none.
absl::Status AssignAll(absl::Span<const Variable> variables, absl::Span<const Tensor> values);

namespace ops {
// (cell) -> its value.
extern const OpDef kReadVariable;
// (cell, value, cell, value, ...) -> true.
extern const OpDef kAssignVariables;
}  // namespace ops

}  // namespace spool
