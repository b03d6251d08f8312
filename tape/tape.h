// Tape: the record of a forward pass, from which gradients are computed.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/abstract/variable.h>
#include <spool/abstract/wrapper_handle.h>
#include <spool/gradients/rule.h>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace spool {
namespace internal {
class BackwardPass;
class Recording;
}  // namespace internal

struct TapeOptions {
  // Keep the record after ComputeGradient, so that it can be called again.
  bool persistent = false;
};

// What a source gets if no target depends on it: zeros, an error, or an undefined tensor.
enum class Unconnected : uint8_t { kZeros, kError, kUndefined };

struct ComputeGradientOptions {
  // The cotangent of each target. Ones if there are none, or where one is undefined.
  absl::Span<const Tensor> seeds = {};
  // What a source gets if no target depends on it.
  Unconnected unconnected = Unconnected::kZeros;
};

// A parameter that takes one tensor or variable, or a list of them.
class TapeList {
 public:
  // An entry of a braced list.
  struct Item {
    // A variable stands for its cell.
    Item(const Tensor& value) : tensor(value) {}
    Item(const Variable& variable) : tensor(variable.cell()) {}
    // It refers to the caller's own.
    const Tensor& tensor;
  };

  // Makes a list from one tensor or variable, or from any list of them.
  TapeList(const Tensor& only) : TapeList(absl::MakeConstSpan(&only, 1)) {}
  TapeList(const Variable& only) : TapeList(only.cell()) {}
  TapeList(std::initializer_list<Item> items);
  TapeList(const std::vector<Tensor>& items) : TapeList(absl::MakeConstSpan(items)) {}
  TapeList(const std::vector<Variable>& items) : TapeList(absl::MakeConstSpan(items)) {}
  TapeList(absl::Span<const Tensor> items);
  TapeList(absl::Span<const Variable> items);

  // The tensors, with a cell for each variable.
  absl::Span<const Tensor> items() const { return items_; }

 private:
  internal::TensorList items_;
};

// A TapeContext writes to it; Grad and Vjp wrap both. It belongs to one thread. Once it is consumed or destroyed, the
// tensors that it tracked are ordinary values.
class Tape {
 public:
  // An empty tape, which watches nothing.
  explicit Tape(const TapeOptions& options = {});
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  // A new tensor with the value of the floating `tensor`. Ops on the new one are recorded, and on the old one are not.
  [[nodiscard]] Tensor Watch(const Tensor& tensor);
  // From now on, every read of the floating `variable` is tracked. Its gradient is the sum over those reads.
  absl::Status Watch(const Variable& variable);

  // The gradient of the sum of the targets, weighted by their seeds, with respect to each source. A source is a
  // watched variable, a result of Watch, or a tensor computed from those. The rules run in the current context, so
  // an outer tape records them. Unless the tape is persistent, this consumes it.
  absl::StatusOr<std::vector<Tensor>> ComputeGradient(const TapeList& targets, const TapeList& sources,
                                                      const ComputeGradientOptions& options = {});
  // The same into `gradients`, which has one place for each source.
  absl::Status ComputeGradient(const TapeList& targets, const TapeList& sources, absl::Span<Tensor> gradients,
                               const ComputeGradientOptions& options);

  // Promises that `tensor` will be neither a target nor the input of another op. If no recorded op depends on it, the
  // op that made it is forgotten, with what was saved for it, and so on back through other deleted tensors.
  void DeleteTrace(const Tensor& tensor);

  // The number of ops on record.
  int64_t size() const { return static_cast<int64_t>(entries_.size()) - forgotten_; }
  // Whether it is neither paused nor finished.
  bool recording() const { return pauses_ == 0 && !trace_.ended(); }
  // Only the library calls this.
  const internal::Trace& trace() const { return trace_; }

  // What follows is for TapeOperation, and for contexts like it.

  // Whether the tape is recording, and `op` has a tracked input or reads a watched variable.
  bool ShouldRecord(const AbstractOperation& op) const;
  // What `rule`, which may be null, reads for the tracked inputs of `op`.
  Reads ReadsFor(const AbstractOperation& op, const GradientRule* rule) const;
  // Records that `op` gave `outputs`, and replaces the floating ones with tracked tensors.
  absl::Status RecordOperation(const AbstractOperation& op, const GradientRule* rule, absl::Span<Tensor> outputs);

 private:
  friend class internal::BackwardPass;
  friend class internal::Recording;
  friend class PauseRecording;
  friend class TapeContext;

  static constexpr int32_t kNone = -1;

  // Its inputs and then its outputs lie in `values_`.
  struct Entry {
    const OpDef* def;  // Null once it is forgotten.
    const GradientRule* rule;
    const char* origin;
    const char* layer;
    size_t first_value;
    size_t first_attr;
    int32_t num_inputs;
    int32_t num_outputs;
    int32_t num_attrs;
  };

  struct Node {
    int32_t entry = kNone;
    int32_t uses = 0;
    bool deleted = false;
  };

  struct WatchedVariable {
    uint64_t serial;
    int32_t node;
  };

  int32_t AddNode(int32_t entry);
  void AddValue(const Tensor& tensor, int32_t node, const Tensor* saved);
  // The node of a tracked tensor or a watched variable's cell, or kNone.
  int32_t NodeOf(const Tensor& tensor) const;
  const WatchedVariable* PlaceOf(uint64_t serial) const;
  absl::Span<internal::StepValue> ValuesOf(const Entry& entry);
  void Clear();

  bool persistent_;
  bool consumed_ = false;
  int pauses_ = 0;
  int64_t forgotten_ = 0;
  // The registry of the latest TapeContext for this tape.
  const GradientRegistry* registry_ = nullptr;
  internal::Trace trace_;
  internal::PooledVector<Entry> entries_;
  internal::PooledVector<Node> nodes_;
  internal::PooledVector<internal::StepValue> values_;
  internal::PooledVector<int64_t> dims_;
  internal::PooledVector<Attribute> attrs_;
  // In the order of their serials.
  internal::PooledVector<WatchedVariable> variables_;
};

// While this lasts, ops are not recorded, and their results are constants.
class PauseRecording {
 public:
  // Pauses every tape that records on this thread now. Those begun later are not affected.
  [[nodiscard]] PauseRecording();
  // Pauses only `tape`.
  [[nodiscard]] explicit PauseRecording(Tape& tape) { Pause(tape); }
  PauseRecording(const PauseRecording&) = delete;
  PauseRecording& operator=(const PauseRecording&) = delete;
  ~PauseRecording() {
    for (Tape* tape : paused_) --tape->pauses_;
  }

 private:
  void Pause(Tape& tape);

  internal::PooledVector<Tape*> paused_;
};

}  // namespace spool
