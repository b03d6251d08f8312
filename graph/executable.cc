#include <spool/abstract/cancellation.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/state/transaction.h>
#include <spool/base/small_vector.h>
#include <spool/graph/delegating_target.h>
#include <spool/graph/executable.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/trace/tracer.h>
#include <spool/ir/node_operation.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

namespace spool::internal {
namespace {

const GraphNode* FindLastUpdate(const Graph& graph) {
  std::vector<int> uses = CountUses(graph);
  const GraphNode* found = nullptr;
  for (const GraphNode& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size() && node.writes_variables(); ++i) --uses[node.inputs[i]];
  }
  for (const GraphNode& node : graph.nodes) {
    if (node.op->aliasing != Aliasing::kUpdate || node.op->undo != nullptr) continue;
    if (std::ranges::all_of(node.outputs, [&](ValueId id) { return uses[id] == 0; })) found = &node;
  }
  return found;
}

// A GPU finds some errors later, and then holds back only the ops whose inputs have the failed check pending. Gives the
// error of `pending_result` if that leaves out an op on `inputs`, and otherwise an undefined tensor.
Tensor ErrorThatWouldBeMissed(const Tensor& pending_result, absl::Span<const Tensor> inputs) {
  if (!pending_result.defined() || std::ranges::any_of(inputs, IsPending) || pending_result.ok()) return {};
  return MakeTensor<ErrorHandle>(pending_result.status(), /*seen=*/false);
}

}  // namespace

std::unique_ptr<Executable> Executable::Build(PublicCall& call, AbstractContext& device, const Graph& graph,
                                              const PassOptions& options) {
  Graph lowered = TraceAgain(call, graph, *TargetOf(device));
  if (const DelegatingTarget* target = TargetOf(device)->delegating()) {
    const PassOptions only_custom{.fold_constants = false,
                                  .merge_equal_nodes = false,
                                  .prune = false,
                                  .custom = options.custom,
                                  .plugins = false,
                                  .fuse_epilogues = false,
                                  .fuse_elementwise = false};
    if (!call.failed()) call.Check(RunPasses(lowered, device.DefaultDevice(), only_custom));
    if (call.failed()) return nullptr;
    std::unique_ptr<Program> whole = target->Delegate(lowered, options);
    return std::make_unique<Executable>(device, std::move(lowered), std::move(whole));
  }
  PassOptions passes = options;
  passes.fuse_epilogues &= TargetOf(device)->takes_epilogues();
  passes.fuse_elementwise = false;
  if (!call.failed()) call.Check(RunPasses(lowered, device.DefaultDevice(), passes));
  if (call.failed()) return nullptr;

  for (GraphNode& node : lowered.nodes) {
    for (Attribute& attribute : node.attrs) {
      const InterpretedFunction* held = TracedFunctionIn(attribute.value);
      if (held == nullptr || node.op->regions == nullptr) continue;
      attribute.value = std::make_shared<const GraphFunction>(held->name(), held->graph(), options);
    }
  }
  return std::make_unique<Executable>(device, std::move(lowered), options);
}

Executable::Executable(const AbstractContext& device, Graph graph, std::unique_ptr<Program> whole)
    : device_(device.DefaultDevice()),
      target_(TargetOf(device)),
      graph_(std::move(graph)),
      program_(std::move(whole)),
      delegated_(true) {}

Executable::Executable(const AbstractContext& device, Graph optimized, const PassOptions& options)
    : device_(device.DefaultDevice()),
      target_(TargetOf(device)),
      graph_(std::move(optimized)),
      fuses_elementwise_(options.fuse_elementwise) {
  if (std::ranges::any_of(graph_.nodes, &GraphNode::writes_variables)) update_ = FindLastUpdate(graph_);
  Graph pure{.values = graph_.values, .nodes = {}, .inputs = {}, .outputs = {}};
  std::vector<std::pair<ValueId, Variable>> assigned;
  // By value: its place among the results of the update, and whether it is one of those or a variable's.
  std::vector<int> updated(graph_.values.size(), -1);
  std::vector<bool> bypasses(graph_.values.size());
  for (const GraphNode& node : graph_.nodes) {
    for (size_t i = 0; i < node.inputs.size() && node.writes_variables(); i += 2) {
      assigned.emplace_back(node.inputs[i + 1], Variable::FromCell(graph_.values[node.inputs[i]].constant));
      writer_ = node.origin;
    }
    if (!node.op->uses_variables() && &node != update_) {
      pure.nodes.push_back(node);
      continue;
    }
    for (const ValueId output : node.outputs) bypasses[output] = true;
  }
  for (int i = 0; update_ != nullptr && i < std::ssize(update_->outputs); ++i) updated[update_->outputs[i]] = i;
  // The update finds its variables soonest if they are in its own order. Of two writes to one variable, the later wins.
  if (std::ranges::count_if(graph_.nodes, &GraphNode::writes_variables) == 1) {
    std::ranges::stable_sort(assigned, {}, [&](const auto& write) { return updated[write.first]; });
  }
  std::vector<ValueId> passed_on = update_ != nullptr ? update_->inputs : std::vector<ValueId>();
  for (const auto& [value, variable] : assigned) {
    passed_on.push_back(value);
    written_.push_back(variable);
  }

  std::vector<int> results(graph_.values.size(), -1);
  const auto add_result = [&](ValueId id) {
    if (results[id] >= 0) return;
    results[id] = static_cast<int>(pure.outputs.size());
    pure.outputs.push_back(id);
  };
  std::ranges::for_each(graph_.outputs, add_result);
  for (const ValueId id : passed_on) {
    if (!bypasses[id] && !graph_.values[id].constant.defined()) add_result(id);
  }

  const std::vector<ValueId> sources = FuseAndFindSources(pure, passed_on, options);
  const auto num_sources = static_cast<int>(sources.size());
  first_result_ = num_sources + static_cast<int>(update_ != nullptr ? update_->outputs.size() : 0);
  num_slots_ = first_result_ + static_cast<int>(pure.outputs.size());
  std::vector<int> source_slots(pure.values.size(), -1);
  const std::vector<int> uses = CountUses(pure);
  for (int slot = 0; slot < num_sources; ++slot) {
    source_slots[sources[slot]] = slot;
    if (uses[sources[slot]] == 0) continue;
    pure.inputs.push_back(sources[slot]);
    arguments_.push_back({slot});
  }
  for (const ValueId id : graph_.outputs) outputs_.push_back({first_result_ + results[id]});
  for (size_t i = 0; i < passed_on.size(); ++i) {
    const ValueId id = passed_on[i];
    Use use{-1, graph_.values[id].constant};
    if (!use.constant.defined())
      use.slot = updated[id] >= 0 ? num_sources + updated[id]
                 : bypasses[id]   ? source_slots[id]
                                  : first_result_ + results[id];
    (i + assigned.size() < passed_on.size() ? update_inputs_ : assigned_).push_back(std::move(use));
  }

  FindWrittenSlots();
  FindUpdater();
  FindLastUses();
  written_by_address_ = written_;
  std::ranges::sort(written_by_address_, {}, [](const Variable& variable) { return variable.cell().handle(); });
  program_ = target_->Lower(std::move(pure), options.plan_memory);
}

std::vector<ValueId> Executable::FuseAndFindSources(Graph& pure, const std::vector<ValueId>& passed_on,
                                                    const PassOptions& options) {
  std::unordered_set<const AbstractTensorHandle*> written;
  for (const Variable& variable : written_) written.insert(variable.cell().handle());
  const auto variable_of = [&](const GraphNode& read) {
    return Variable::FromCell(graph_.values[read.inputs[0]].constant);
  };
  std::vector<ValueId> steady;
  std::vector<Variable> steady_variables;
  for (const GraphNode& node : graph_.nodes) {
    if (node.op != &ops::kReadVariable || written.contains(variable_of(node).cell().handle())) continue;
    steady.push_back(node.outputs[0]);
    steady_variables.push_back(variable_of(node));
  }
  if (options.scalarize && options.prune) target_->Scalarize(pure);
  if (options.fuse_epilogues && options.prune) {
    std::vector<ValueId> kept = target_->Fuse(pure, steady);
    if (!kept.empty()) prelude_.emplace(*target_, pure, std::move(kept), steady, steady_variables);
  }
  if (options.fuse_elementwise) FuseElementwise(pure);
  if (options.scalarize && options.prune) target_->ScalarizeParts(pure);

  std::vector<int> uses = CountUses(pure);
  for (const ValueId id : passed_on) ++uses[id];
  std::vector<ValueId> sources = graph_.inputs;
  for (const GraphNode& node : graph_.nodes) {
    if (node.op != &ops::kReadVariable || uses[node.outputs[0]] == 0) continue;
    read_.push_back(variable_of(node));
    sources.push_back(node.outputs[0]);
  }
  if (prelude_.has_value()) sources.insert(sources.end(), prelude_->kept().begin(), prelude_->kept().end());
  return sources;
}

Graph Executable::Describe() const {
  Graph graph = graph_;
  if (fuses_elementwise_) FuseElementwise(graph);
  return graph;
}

void Executable::FindWrittenSlots() {
  std::unordered_map<const AbstractTensorHandle*, int> slots;
  for (const Variable& variable : read_) slots.emplace(variable.cell().handle(), graph_.inputs.size() + slots.size());
  if (slots.size() != read_.size()) return;
  for (const Variable& variable : written_) {
    const auto slot = slots.extract(variable.cell().handle());
    if (slot.empty()) return written_slots_.clear();
    written_slots_.push_back(slot.mapped());
  }
  for (const Use& use : arguments_) argument_slots_.push_back(use.slot);
}

void Executable::FindUpdater() {
  if (update_ == nullptr || written_slots_.empty()) return;
  const size_t count = update_->outputs.size();
  std::vector<int> uses(num_slots_);
  for (const std::vector<Use>* list : {&update_inputs_, &assigned_}) {
    for (const Use& use : *list) {
      if (use.slot >= 0) ++uses[use.slot];
    }
  }
  std::vector<size_t> updated;
  for (size_t i = 0; i < assigned_.size() && updated.size() < count; ++i) {
    const int result = first_result_ - static_cast<int>(count - updated.size());
    const int source = update_inputs_[updated.size()].slot;
    if (assigned_[i].slot == result && written_slots_[i] == source && uses[result] + uses[source] == 2)
      updated.push_back(i);
  }
  if (updated.size() == count) updater_ = target_->UpdaterFor(*update_->op);
  if (updater_ != nullptr) updated_ = std::move(updated);
}

// What the updater writes over is in a slot only for the program, or if the update has to run as an op.
void Executable::FindLastUses() {
  std::vector<Use*> last_uses(num_slots_);
  const auto seized = absl::MakeSpan(update_inputs_).first(updated_.size());
  for (const absl::Span<Use> list :
       {absl::MakeSpan(arguments_), absl::MakeSpan(outputs_), absl::MakeSpan(update_inputs_).subspan(seized.size()),
        absl::MakeSpan(assigned_)}) {
    for (Use& use : list) {
      if (use.slot >= 0) last_uses[use.slot] = &use;
    }
  }
  for (Use* use : last_uses) {
    if (use != nullptr) use->last = true;
  }
  for (Use& use : seized) use.last = true;
  for (size_t slot = graph_.inputs.size(); slot < graph_.inputs.size() + read_.size(); ++slot) {
    if (last_uses[slot] != nullptr || updater_ == nullptr) read_first_.push_back(slot);
  }
}

Tensor Executable::Use::From(Slots slots) const {
  if (slot < 0) return constant;
  return last ? std::move(slots[slot]) : slots[slot];
}

TensorList Executable::Gather(const std::vector<Use>& uses, Slots slots) {
  TensorList tensors;
  tensors.reserve(uses.size());
  for (const Use& use : uses) tensors.push_back(use.From(slots));
  return tensors;
}

Tensor Executable::Run(AbstractContext& device, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const {
  if (delegated_) return program_->Run(device, inputs, outputs);
  if (written_.empty()) return RunIn(nullptr, device, inputs, outputs);
  Transaction transaction(written_, written_by_address_);
  return RunIn(&transaction, device, inputs, outputs);
}

Tensor Executable::RunIn(Transaction* transaction, AbstractContext& device, absl::Span<Tensor> inputs,
                         absl::Span<Tensor> outputs) const {
  SmallVector<Tensor, 64> held;
  for (Tensor& input : inputs) held.emplace_back(std::move(input));
  while (std::cmp_less(held.size(), num_slots_)) held.emplace_back();
  const Slots slots = absl::MakeSpan(held);
  for (const size_t slot : read_first_) {
    slots[slot] = ReadNow(read_[slot - inputs.size()]);
    if (CarriesError(slots[slot])) return slots[slot];
  }
  if (prelude_.has_value()) {
    const auto kept = slots.subspan(inputs.size() + read_.size(), prelude_->kept().size());
    if (Tensor failure = prelude_->Get(device, kept); failure.defined()) return failure;
  } else if (!written_slots_.empty() && updater_ == nullptr) {
    if (std::optional<Tensor> failure = RunInPlace(*transaction, slots, outputs)) return *std::move(failure);
  }
  {
    SmallVector<Tensor, 32> arguments;
    for (const Use& use : arguments_) arguments.emplace_back(use.From(slots));
    Tensor failure = program_->Run(device, absl::MakeSpan(arguments), slots.subspan(first_result_));
    if (failure.defined()) return failure;
  }
  if (CancellationRequested()) return PublicCall("Compile").Fail(WasCancelled());
  if (transaction != nullptr) return Write(device, *transaction, slots, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = outputs_[i].From(slots);
  return {};
}

Tensor Executable::Update(absl::Span<Tensor> inputs, Slots slots) const {
  const OriginScope named(update_->origin);
  OpCall update(*update_->op);
  for (Tensor& input : inputs) update.Add(std::move(input));
  const size_t count = update_->outputs.size();
  const absl::Span<Tensor> updated = slots.subspan(first_result_ - count, count);
  update.SetAll(Attrs(update_->attrs)).Run(updated);
  return CarriesError(updated[0]) ? updated[0] : Tensor();
}

Tensor Executable::Commit(Transaction& transaction, absl::Span<const Tensor> values) const {
  const OriginScope named(writer_);
  const Tensor done = transaction.Commit(values);
  return CarriesError(done) ? done : Tensor();
}

bool Executable::UpdateDirectly(AbstractContext& device, Transaction& transaction, Slots slots) const {
  if (updater_ == nullptr) return false;
  PooledVector<const AbstractTensorHandle*> inputs(update_inputs_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Use& use = update_inputs_[i];
    inputs[i] =
        i < updated_.size() ? transaction.Seize(updated_[i]) : (use.slot < 0 ? use.constant : slots[use.slot]).handle();
  }
  return updater_(device, *update_, inputs);
}

Tensor Executable::Write(AbstractContext& device, Transaction& transaction, Slots slots,
                         absl::Span<Tensor> outputs) const {
  const auto found = std::find_if(slots.begin() + first_result_, slots.end(), IsPending);
  const Tensor pending = found != slots.end() ? *found : Tensor();
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = outputs_[i].From(slots);

  if (update_ != nullptr && !UpdateDirectly(device, transaction, slots)) {
    for (const size_t i : updated_) slots[written_slots_[i]] = ReadNow(written_[i]);
    TensorList inputs = Gather(update_inputs_, slots);
    if (Tensor error = ErrorThatWouldBeMissed(pending, inputs); error.defined()) return error;
    transaction.BeginLastOp();
    if (Tensor error = Update(absl::MakeSpan(inputs), slots); error.defined()) return error;
  }
  const TensorList values = Gather(assigned_, slots);
  if (Tensor error = ErrorThatWouldBeMissed(pending, values); error.defined()) return error;
  return Commit(transaction, values);
}

std::optional<Tensor> Executable::RunInPlace(Transaction& transaction, Slots slots, absl::Span<Tensor> outputs) const {
  const auto finish = [&](absl::Span<Tensor> sources, absl::Span<Tensor> results) {
    TensorList held(num_slots_);
    const Slots own = absl::MakeSpan(held);
    std::ranges::move(sources, own.begin());
    std::ranges::move(results, own.begin() + first_result_);
    TensorList finished = Gather(outputs_, own);
    TensorList inputs = Gather(update_inputs_, own);
    if (update_ != nullptr) Update(absl::MakeSpan(inputs), own);
    for (const Use& use : assigned_) finished.push_back(use.From(own));
    return finished;
  };
  if (CancellationRequested()) return std::nullopt;
  const auto sources = slots.first(graph_.inputs.size() + read_.size());
  std::optional<Tensor> failure = program_->RunInPlace({sources, argument_slots_, written_slots_, finish}, outputs);
  if (!failure.has_value() || failure->defined()) return failure;
  TensorList values;
  for (const int slot : written_slots_) values.push_back(std::move(slots[slot]));
  return Commit(transaction, values);
}

}  // namespace spool::internal
