// Step: what a gradient rule sees of the op that it differentiates.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/op_def.h>
#include <spool/abstract/tensor.h>

#include <absl/types/span.h>

#include <cstdint>

namespace spool {

class GradientRegistry;

namespace internal {

// One input or output of a recorded op.
struct StepValue {
  // Undefined unless the rule reads it. Its shape is then `rank` sizes from `first_dim` in the step's pool of sizes.
  Tensor saved;
  size_t first_dim = 0;
  // Its number on the tape, or -1 for a constant.
  int32_t node = -1;
  uint8_t rank = 0;
  DType dtype = DType::kF32;
};

}  // namespace internal

// What a rule is given: one op of the forward pass, and the cotangents of its results.
class Step {
 public:
  // For the library's own use.
  struct Record {
    // The op, its attributes, and what was kept of its values.
    const OpDef& def;
    Attrs attrs;
    absl::Span<const internal::StepValue> inputs;
    absl::Span<const internal::StepValue> outputs;
    const int64_t* dims = nullptr;
    // One for each output, undefined where it is zero.
    absl::Span<Tensor> cotangents = {};
    // For each node, whether its gradient is needed. Null if all are.
    const uint8_t* needed = nullptr;
    // Null stands for the default rules.
    const GradientRegistry* registry = nullptr;
  };

  // Only the library calls this.
  explicit Step(const Record& record) : record_(record) {}

  // The values that the rule declared in its Reads. Any other carries an error.
  const Tensor& input(int i) const { return Saved(record_.inputs[i]); }
  const Tensor& output(int i) const { return Saved(record_.outputs[i]); }
  const Tensor& x() const { return input(0); }
  const Tensor& a() const { return input(0); }
  const Tensor& b() const { return input(1); }
  const Tensor& y() const { return output(0); }

  // The cotangent of an output. The rule of an elementwise op gives slopes, and has no use for it.
  const Tensor& g(int i = 0) const;

  // These are known for every input, and need no Reads.
  Shape shape(int i) const { return Shape(SizesOf(record_.inputs[i])); }
  DType dtype(int i) const { return record_.inputs[i].dtype; }
  // Whether the cotangent of input `i` is wanted.
  bool needs(int i) const {
    const int32_t node = record_.inputs[i].node;
    return node >= 0 && (record_.needed == nullptr || record_.needed[node] != 0);
  }

  // Whether `tensor` has the dtype and shape of input `i`.
  bool Fits(int i, const Tensor& tensor) const {
    const absl::Span<const int64_t> sizes = SizesOf(record_.inputs[i]);
    if (tensor.dtype() != dtype(i) || tensor.rank() != static_cast<int>(sizes.size())) return false;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.shape()[axis] != sizes[axis]) return false;
    }
    return true;
  }

  // Only the library calls this.
  const Record& record() const { return record_; }
  // The rules in use, for an op that differentiates a function of its own. Null stands for the default.
  const GradientRegistry* registry() const { return record_.registry; }
  // The op, the numbers of its inputs and results, and its attributes.
  const OpDef& def() const { return record_.def; }
  int num_inputs() const { return static_cast<int>(record_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(record_.outputs.size()); }
  Attrs attrs() const { return record_.attrs; }
  template <class T>
  const T& attr(const Attr<T>& key) const {
    return record_.attrs[key];
  }

 private:
  const Tensor& Saved(const internal::StepValue& value) const {
    return value.saved.defined() ? value.saved : Undeclared();
  }
  absl::Span<const int64_t> SizesOf(const internal::StepValue& value) const {
    if (value.saved.defined()) return {value.saved.shape().begin(), static_cast<size_t>(value.saved.rank())};
    return {record_.dims + value.first_dim, value.rank};
  }
  const Tensor& Undeclared() const;

  Record record_;
  mutable Tensor undeclared_;
};

}  // namespace spool
