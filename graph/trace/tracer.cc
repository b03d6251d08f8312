#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/capture_log.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/graph/trace/traced_handle.h>
#include <spool/graph/trace/tracer.h>
#include <spool/graph/tracing_context.h>
#include <spool/ir/node_operation.h>
#include <spool/ir/target.h>
#include <spool/ops/array/colocate.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/op_list.h>
#include <spool/tape/tape_context.h>
#include <spool/transforms/jvp_context.h>

#include <algorithm>

namespace spool::internal {
namespace {

const VariableCell& AsCell(const Tensor& cell) { return *cast<VariableCell>(cell.handle()); }

}  // namespace

Tracer::Tracer(AbstractContext& context)
    : context_(context), last_serial_(AsCell(MakeTensor<VariableCell>(TensorSpec(), Device())).serial()) {}

void Tracer::set_options(const TraceOptions& options) {
  options_ = options;
  if (options.captures == nullptr) return;
  for (const AbstractContext* outer = &context_; isa<DecoratorContext>(outer);
       outer = &cast<DecoratorContext>(outer)->parent()) {
    const auto* taping = dyn_cast<TapeContext>(outer);
    if (taping != nullptr && taping->tape().recording()) outer_tapes_.push_back(&taping->tape());
    under_jvp_ |= isa<JvpContext>(outer);
  }
}

Tensor Tracer::Wrap(ValueId id, Device device) {
  return MakeTensor<TracedHandle>(trace_, graph_.values[id].spec, device, *this, id);
}

Tensor Tracer::AddInput(const TensorSpec& spec, std::string name, Device device) {
  has_unplaced_input_ |= !device;
  return Wrap(graph_.AddInput(spec, std::move(name)), device);
}

Device Tracer::DeviceFor(const AbstractOperation& op) const {
  if (const Device named = NamedDevice(op.attrs())) return named;
  return op.device() || has_unplaced_input_ ? op.device() : context_.DefaultDevice();
}

absl::Status Tracer::Name(const Tensor& tensor, std::string name) {
  const absl::StatusOr<ValueId> id = IdOf(tensor);
  if (id.ok()) graph_.values[*id].name = std::move(name);
  return id.status();
}

absl::StatusOr<ValueId> Tracer::IdOf(const Tensor& given) {
  if (trace_.ended()) return absl::FailedPreconditionError("the trace has finished");
  const Tensor& tensor = Awaited(given);
  if (CarriesError(tensor)) return tensor.status();
  if (const auto* traced = TrackedBy<TracedHandle>(trace_, tensor)) return traced->id();
  if (const auto found = known_.find(tensor.handle()); found != known_.end()) return found->second;
  const auto* wrapper = dyn_cast<WrapperHandle>(tensor.handle());
  if (wrapper == nullptr) {
    const Tensor held = ambient.capture_log != nullptr ? ambient.capture_log->Capture(tensor) : tensor;
    if (const auto found = known_.find(held.handle()); found != known_.end()) return found->second;
    return known_[held.handle()] = graph_.AddValue({tensor.spec(), "", held});
  }
  if (options_.captures == nullptr || wrapper->left_over()) return wrapper->StrayError();
  options_.captures->push_back(tensor);
  return known_[tensor.handle()] = graph_.AddInput(tensor.spec(), "");
}

absl::StatusOr<GraphNode> Tracer::NodeFor(const AbstractOperation& op) {
  GraphNode node{.op = &op.def(), .inputs = {}, .origin = op.origin()};
  node.inputs.reserve(op.num_inputs());
  node.origin.device = DeviceFor(op);
  for (int i = 0; i < op.num_inputs(); ++i) {
    // Only a node that nothing else places keeps a device.
    if (op.input(i).device()) node.origin.device = {};
    if (isa<VariableCell>(op.input(i).handle()) && !op.def().uses_variables()) {
      return op.Blame(Invalid("got a variable in place of its value; Read it first"));
    }
    const absl::StatusOr<ValueId> id = IdOf(op.input(i));
    if (!id.ok()) return op.Blame(id.status());
    node.inputs.push_back(*id);
  }
  for (const AttrKey* key : op.def().attrs) {
    const AttrValue* value = key != nullptr ? op.attrs().Find(*key) : nullptr;
    if (value != nullptr) node.attrs.emplace_back(key, *value);
  }
  return node;
}

Tensor Tracer::Append(GraphNode node, const TensorSpec& result, Device device) {
  node.outputs = {graph_.AddValue({result})};
  return Wrap(graph_.nodes.emplace_back(std::move(node)).outputs[0], device);
}

bool Tracer::Decomposes(const AbstractOperation& op) const {
  const OpDef& def = op.def();
  if (def.decomposition == nullptr) return false;
  if (def.shape_rule == nullptr || def.uses_variables()) return true;
  // Every device runs views, ordered ops, branches and loops.
  const bool general = def.view != nullptr || def.effects == Effects::kOrdered ||
                       (def.regions != nullptr && def.op_class != OpClass::kFused);
  return options_.target != nullptr && !general && !options_.target->Supports(op);
}

absl::Status Tracer::Record(AbstractOperation& op, absl::Span<Tensor> outputs) {
  if (trace_.ended()) return op.Blame(absl::FailedPreconditionError("the trace has finished"));
  if (Decomposes(op)) return op.Decompose(outputs);
  // Nothing differentiates a target's program, so it need not keep a variable's old value to carry derivatives.
  if (options_.target != nullptr && &op.def() == &ops::kStraightThrough) {
    outputs[0] = op.input(0);
    return absl::OkStatus();
  }
  SPOOL_RETURN_IF_ERROR(RecordWhole(op, outputs));
  return FollowPauses(op, outputs);
}

absl::Status Tracer::RecordWhole(AbstractOperation& op, absl::Span<Tensor> outputs) {
  PooledVector<TensorSpec> specs(outputs.size());
  SPOOL_RETURN_IF_ERROR(op.InferOutputs(absl::MakeSpan(specs)));
  if (outputs.empty()) return absl::OkStatus();
  if (op.attrs().Find(attr::kFunction) == nullptr) {
    if (const Tensor error = Colocate(op); error.defined()) return op.PassOn(error, outputs);
  }
  if (&op.def() == &ops::kReadVariable) {
    outputs[0] = RecordRead(op);
    return absl::OkStatus();
  }
  if (&op.def() == &ops::kAssignVariables) {
    SPOOL_RETURN_IF_ERROR(RecordAssign(op));
    outputs[0] = Immediate(true, DType::kBool);
    return absl::OkStatus();
  }
  if (op.def().uses_variables())
    return op.Blame(absl::UnimplementedError("an op on variables needs a decomposition to be traced"));

  absl::StatusOr<GraphNode> node = NodeFor(op);
  if (!node.ok()) return node.status();
  const Device device = DeviceFor(op);
  for (size_t i = 0; i < specs.size(); ++i) {
    outputs[i] = Wrap(node->outputs.emplace_back(graph_.AddValue({specs[i]})), device);
  }
  graph_.nodes.push_back(*std::move(node));
  return absl::OkStatus();
}

// The tapes outside a region will see it as one op, so a PauseRecording inside it has to become part of its graph.
absl::Status Tracer::FollowPauses(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const int64_t recording = std::ranges::count_if(outer_tapes_, &Tape::recording);
  if (recording == std::ssize(outer_tapes_) || &op.def() == &ops::kStopGradient) return absl::OkStatus();
  if (recording > 0 || under_jvp_) {
    return op.Blame(
        Invalid("in a traced function, PauseRecording cannot pause only some of the derivatives; use StopGradient"));
  }
  const ContextScope here(context_);
  for (Tensor& output : outputs) {
    if (IsDifferentiable(output.dtype())) output = StopGradient(output);
  }
  return absl::OkStatus();
}

Tracer::Cell& Tracer::CellFor(const Tensor& cell) {
  const auto [position, added] = cell_positions_.try_emplace(cell.handle(), cells_.size());
  if (added) cells_.push_back({cell});
  return cells_[position->second];
}

bool Tracer::ExistsOutside(const Cell& state) const {
  return AsCell(state.cell).serial() < last_serial_ || AsCell(state.cell).Load().defined();
}

void Tracer::Bind(const Variable& variable, const Tensor& value) {
  Cell& state = CellFor(variable.cell());
  state.initial = value;
  state.bound = true;
}

Tensor Tracer::InitialValue(Cell& state) {
  if (!state.initial.defined()) {
    state.initial =
        Append({.op = &ops::kReadVariable, .inputs = {*IdOf(state.cell)}}, state.cell.spec(), state.cell.device());
  }
  return state.initial;
}

Tensor Tracer::RecordRead(const AbstractOperation& op) {
  Cell& state = CellFor(op.input(0));
  if (state.assigned == kNoValue) return InitialValue(state);
  if (state.current.defined()) return state.current;

  // Eagerly, the derivative of any read goes to the variable, and none to the value that was assigned.
  const ContextScope here(context_);
  const OriginScope named(op.origin());
  const std::vector<const Tape*> outer_tapes = std::exchange(outer_tapes_, {});
  const Tensor assigned = Wrap(state.assigned, state.cell.device());
  const bool carries_derivative = IsDifferentiable(state.cell.dtype()) && ExistsOutside(state);
  state.current =
      carries_derivative ? OpCall(ops::kStraightThrough, assigned, InitialValue(state)).Run() : StopGradient(assigned);
  outer_tapes_ = outer_tapes;
  return state.current;
}

absl::Status Tracer::RecordAssign(const AbstractOperation& op) {
  PooledVector<ValueId> values;
  for (int i = 1; i < op.num_inputs(); i += 2) {
    const absl::StatusOr<ValueId> id = IdOf(op.input(i));
    if (!id.ok()) return op.Blame(id.status());
    values.push_back(*id);
  }
  for (int i = 0; i < op.num_inputs(); i += 2) {
    Cell& state = CellFor(op.input(i));
    state.assigned = values[i / 2];
    state.current = {};
  }
  return absl::OkStatus();
}

void Tracer::AppendWrites(PublicCall& call) {
  GraphNode assign{.op = &ops::kAssignVariables, .inputs = {}};
  for (const Cell& state : cells_) {
    if (state.assigned == kNoValue || state.bound) continue;
    if (ExistsOutside(state)) {
      assign.inputs.insert(assign.inputs.end(), {*IdOf(state.cell), state.assigned});
    } else if (!state.cell.handle()->unique()) {
      call.Refuse("a variable of ", state.cell,
                  " was created in the traced function and outlives it, so each run would ",
                  "start it again. Create models, optimizers and generators before the call");
    }
  }
  if (!assign.inputs.empty()) Append(std::move(assign), {DType::kBool, {}});
}

Graph Tracer::Finish(PublicCall& call, absl::Span<const Tensor> outputs) {
  if (trace_.ended()) call.Fail(absl::FailedPreconditionError("the trace has finished"));
  for (const Tensor& output : outputs) {
    call.Require(output);
    if (call.failed()) break;
    const absl::StatusOr<ValueId> id = IdOf(output);
    if (!id.ok()) call.Fail(id.status());
    graph_.outputs.push_back(id.value_or(kNoValue));
  }
  if (!call.failed()) AppendWrites(call);
  trace_.End();
  return std::move(graph_);
}

Graph TraceFlat(PublicCall& call, FlatFunction f, absl::Span<const TensorSpec> inputs, const TraceOptions& options) {
  TracingContext tracing(&CurrentContext());
  tracing.tracer().set_options(options);
  TensorList traced;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Device device = options.examples.empty() ? ambient.origin.device : options.examples[i].device();
    traced.push_back(tracing.tracer().AddInput(inputs[i], "", device));
  }
  {
    const ContextScope scope(tracing);
    const OriginScope unnamed({.layer = ambient.origin.layer});
    traced = f(absl::MakeSpan(traced));
  }
  return tracing.tracer().Finish(call, traced);
}

Graph TraceAgain(PublicCall& call, const Graph& graph, const Target& target) {
  const auto replay = [&](absl::Span<Tensor> inputs) {
    TensorList outputs(graph.outputs.size());
    call.Allow(Replay(graph, inputs, absl::MakeSpan(outputs)));
    return outputs;
  };
  return TraceFlat(call, replay, SpecsOf(graph, graph.inputs), {.target = &target});
}

Graph TraceAgain(PublicCall& call, const Graph& graph, absl::FunctionRef<bool(const AbstractOperation&)> supports) {
  // The tracer asks it only what to decompose.
  struct OpSet final : Target {
    explicit OpSet(absl::FunctionRef<bool(const AbstractOperation&)> its_ops) : has(its_ops) {}
    bool Supports(const AbstractOperation& op) const override { return has(op); }
    std::vector<ValueId> Fuse(Graph&, absl::Span<const ValueId>) const override { return {}; }
    std::unique_ptr<Program> Lower(Graph, bool) const override { return nullptr; }

    absl::FunctionRef<bool(const AbstractOperation&)> has;
  };
  return TraceAgain(call, graph, OpSet(supports));
}

bool Tracing() {
  const AbstractContext* context = &CurrentContext();
  while (isa<DecoratorContext>(context) && !isa<TracingContext>(context)) {
    context = &cast<DecoratorContext>(context)->parent();
  }
  return isa<TracingContext>(context);
}

}  // namespace spool::internal
