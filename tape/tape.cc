// Writes the tape. backward_pass.cc reads it.
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/tape/tape.h>
#include <spool/tape/tape_handle.h>

#include <algorithm>

namespace spool {
namespace {

using internal::PublicCall;
using internal::StepValue;
using internal::TapeHandle;
using internal::VariableCell;

void CheckWatchable(PublicCall& call, const internal::Trace& trace, const Tensor& tensor) {
  if (trace.ended()) call.Fail(absl::FailedPreconditionError("the tape has finished; use a new one"));
  if (!IsDifferentiable(tensor.dtype())) {
    call.Refuse("cannot differentiate with respect to ", tensor, ", which is not floating");
  }
}

}  // namespace

TapeList::TapeList(std::initializer_list<Item> items) {
  for (const Item item : items) items_.push_back(item.tensor);
}

TapeList::TapeList(absl::Span<const Tensor> items) : items_(items.begin(), items.end()) {}

TapeList::TapeList(absl::Span<const Variable> items) {
  for (const Variable& variable : items) items_.push_back(variable.cell());
}

Tape::Tape(const TapeOptions& options) : persistent_(options.persistent) {}

Tape::~Tape() = default;

Tensor Tape::Watch(const Tensor& tensor) {
  PublicCall call("Watch", tensor);
  CheckWatchable(call, trace_, tensor);
  if (call.failed()) return call.error();
  const Tensor& plain = internal::WithoutLeftovers(tensor);
  // A fresh node would cut a tracked tensor off from what it was computed from.
  if (internal::TrackedBy<TapeHandle>(trace_, plain) != nullptr) return plain;
  return MakeTensor<TapeHandle>(trace_, Tensor(plain), AddNode(kNone));
}

absl::Status Tape::Watch(const Variable& variable) {
  PublicCall call("Watch", variable.cell());
  CheckWatchable(call, trace_, variable.cell());
  if (call.failed()) return call.error().status();
  if (NodeOf(variable.cell()) == kNone) {
    const uint64_t serial = cast<VariableCell>(variable.cell().handle())->serial();
    variables_.insert(variables_.begin() + (PlaceOf(serial) - variables_.data()), {serial, AddNode(kNone)});
  }
  return absl::OkStatus();
}

int32_t Tape::AddNode(int32_t entry) {
  nodes_.push_back({.entry = entry});
  return static_cast<int32_t>(nodes_.size()) - 1;
}

const Tape::WatchedVariable* Tape::PlaceOf(uint64_t serial) const {
  return std::partition_point(variables_.data(), variables_.data() + variables_.size(),
                              [serial](const WatchedVariable& watched) { return watched.serial < serial; });
}

int32_t Tape::NodeOf(const Tensor& tensor) const {
  if (const auto* cell = dyn_cast<VariableCell>(tensor.handle())) {
    const WatchedVariable* place = PlaceOf(cell->serial());
    return place != variables_.data() + variables_.size() && place->serial == cell->serial() ? place->node : kNone;
  }
  // The wrappers of transforms that ran inside this one lie on top.
  for (const Tensor* layer = &tensor; isa<internal::WrapperHandle>(layer->handle());) {
    if (const auto* tracked = internal::TrackedBy<TapeHandle>(trace_, *layer)) return tracked->node();
    const auto* wrapper = cast<internal::WrapperHandle>(layer->handle());
    if (!wrapper->transparent()) break;
    layer = &wrapper->value();
  }
  return kNone;
}

bool Tape::ShouldRecord(const AbstractOperation& op) const {
  if (!recording()) return false;
  if (op.def().uses_variables()) {
    return &op.def() == &ops::kReadVariable && op.num_inputs() == 1 && NodeOf(op.input(0)) != kNone;
  }
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (internal::TrackedBy<TapeHandle>(trace_, op.input(i)) != nullptr) return true;
  }
  return false;
}

Reads Tape::ReadsFor(const AbstractOperation& op, const GradientRule* rule) const {
  Reads reads = Reads::kNothing;
  for (int i = 0; i < op.num_inputs() && rule != nullptr; ++i) {
    if (internal::TrackedBy<TapeHandle>(trace_, op.input(i)) != nullptr) reads = reads | rule->reads(i);
  }
  return reads;
}

void Tape::AddValue(const Tensor& tensor, int32_t node, const Tensor* saved) {
  StepValue& value = values_.emplace_back();
  value.node = node;
  value.dtype = tensor.dtype();
  if (saved != nullptr) {
    value.saved = *saved;
    return;
  }
  value.first_dim = dims_.size();
  value.rank = static_cast<uint8_t>(tensor.rank());
  for (const int64_t size : tensor.shape()) dims_.push_back(size);
}

absl::Status Tape::RecordOperation(const AbstractOperation& op, const GradientRule* rule, absl::Span<Tensor> outputs) {
  const auto trackable = [](const Tensor& output) { return IsDifferentiable(output.dtype()) && !CarriesError(output); };
  if (std::none_of(outputs.begin(), outputs.end(), trackable)) return absl::OkStatus();
  if (&op.def() == &ops::kReadVariable) {
    outputs[0] = MakeTensor<TapeHandle>(trace_, std::move(outputs[0]), NodeOf(op.input(0)));
    return absl::OkStatus();
  }
  if (nodes_.size() + outputs.size() > INT32_MAX) return op.Blame(absl::ResourceExhaustedError("the tape is full"));

  const Reads reads = ReadsFor(op, rule);
  const size_t first_value = values_.size();
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Tensor& input = op.input(i);
    const auto* tracked = internal::TrackedBy<TapeHandle>(trace_, input);
    if (tracked != nullptr) {
      Node& node = nodes_[tracked->node()];
      if (node.deleted) return op.Blame(absl::FailedPreconditionError("an input was given to DeleteTrace"));
      ++node.uses;
    }
    if (internal::IsRagged(input)) return op.Blame(internal::RaggedError(input));
    const Tensor& value = tracked != nullptr ? tracked->value() : input;
    AddValue(input, tracked != nullptr ? tracked->node() : kNone, internal::ReadsInput(reads, i) ? &value : nullptr);
  }
  for (Tensor& output : outputs) {
    if (internal::IsRagged(output)) return op.Blame(internal::RaggedError(output));
    const int32_t node = trackable(output) ? AddNode(static_cast<int32_t>(entries_.size())) : kNone;
    AddValue(output, node, internal::ReadsOutputs(reads) ? &output : nullptr);
    if (node != kNone) output = MakeTensor<TapeHandle>(trace_, std::move(output), node);
  }
  entries_.push_back({.def = &op.def(),
                      .rule = rule,
                      .origin = op.origin().function,
                      .layer = op.origin().layer,
                      .first_value = first_value,
                      .first_attr = attrs_.size(),
                      .num_inputs = op.num_inputs(),
                      .num_outputs = static_cast<int32_t>(outputs.size()),
                      .num_attrs = static_cast<int32_t>(op.attrs().size())});
  for (const Attribute& attribute : op.attrs()) attrs_.push_back(attribute);
  return absl::OkStatus();
}

absl::Span<StepValue> Tape::ValuesOf(const Entry& entry) {
  return {values_.data() + entry.first_value, static_cast<size_t>(entry.num_inputs + entry.num_outputs)};
}

void Tape::DeleteTrace(const Tensor& tensor) {
  const int32_t deleted = consumed_ ? kNone : NodeOf(tensor);
  if (deleted == kNone || nodes_[deleted].entry == kNone) return;
  nodes_[deleted].deleted = true;
  const auto unwanted = [&](const StepValue& value) {
    return value.node == kNone || (nodes_[value.node].deleted && nodes_[value.node].uses == 0);
  };
  for (internal::PooledVector<int32_t> candidates{nodes_[deleted].entry}; !candidates.empty();) {
    Entry& entry = entries_[candidates.back()];
    candidates.pop_back();
    const absl::Span<StepValue> values = ValuesOf(entry);
    if (entry.def == nullptr || !std::all_of(values.begin() + entry.num_inputs, values.end(), unwanted)) continue;
    entry.def = nullptr;
    ++forgotten_;
    for (StepValue& value : values) value.saved = {};
    for (const StepValue& input : values.first(entry.num_inputs)) {
      if (input.node == kNone) continue;
      --nodes_[input.node].uses;
      if (unwanted(input)) candidates.push_back(nodes_[input.node].entry);
    }
  }
}

void Tape::Clear() {
  entries_.clear();
  values_.clear();
  attrs_.clear();
  forgotten_ = 0;
}

}  // namespace spool
