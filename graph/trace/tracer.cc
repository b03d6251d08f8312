#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/graph/trace/tracer.h>
#include <spool/graph/tracing_context.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/array/colocate.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal {
namespace {

class TracedHandle final : public WrapperHandle {
 public:
  static constexpr Kind kKind{"TracedHandle", &WrapperHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  TracedHandle(const Trace& trace, const TensorSpec& spec, Device device, ValueId id)
      : WrapperHandle(kKind, spec, trace, device), id_(id) {}

  ValueId id() const { return id_; }

  bool transparent() const override { return false; }
  absl::Status status() const override { return left_over() ? StrayError() : absl::OkStatus(); }

  absl::Status StrayError() const override {
    return absl::FailedPreconditionError(
        left_over() ? "this tensor was part of a trace that has finished, and never had a value. Return it from the "
                      "traced function instead of keeping it"
                    : "this tensor is being traced, and the trace cannot see this op. Use it on the thread and in the "
                      "context of the traced function");
  }

  absl::Status CopyToHost(void*) const override {
    return absl::FailedPreconditionError(
        "this tensor is being traced, and has no value yet. Branch or loop on it with Cond, Scan or While, or return "
        "it "
        "and read it outside; SPOOL_COMPILE=0 makes Compile run eagerly");
  }

 private:
  ValueId id_;
};

const VariableCell& AsCell(const Tensor& cell) { return *cast<VariableCell>(cell.handle()); }

}  // namespace

Specs SpecsOf(absl::Span<const Tensor> tensors) {
  Specs specs;
  specs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) specs.push_back(tensor.spec());
  return specs;
}

Tracer::Tracer(AbstractContext& context)
    : context_(context), last_serial_(AsCell(MakeTensor<VariableCell>(TensorSpec(), Device())).serial()) {}

Tensor Tracer::Wrap(ValueId id, Device device) const {
  return MakeTensor<TracedHandle>(trace_, graph_.values[id].spec, device, id);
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
  if (wrapper == nullptr) return known_[tensor.handle()] = graph_.AddValue({tensor.spec(), "", tensor});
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
    if (isa<VariableCell>(op.input(i).handle()) && op.def().op_class != OpClass::kState) {
      return op.Blame(Invalid("got a variable in place of its value; Read it first"));
    }
    const absl::StatusOr<ValueId> id = IdOf(op.input(i));
    if (!id.ok()) return op.Blame(id.status());
    node.inputs.push_back(*id);
  }
  for (const AttrKey* key : op.def().attrs) {
    if (key != nullptr) node.attrs.emplace_back(key, *op.attrs().Find(*key));
  }
  return node;
}

Tensor Tracer::Append(GraphNode node, const TensorSpec& result, Device device) {
  node.outputs = {graph_.AddValue({result})};
  return Wrap(graph_.nodes.emplace_back(std::move(node)).outputs[0], device);
}

absl::Status Tracer::Record(AbstractOperation& op, absl::Span<Tensor> outputs) {
  const OpDef& def = op.def();
  if (trace_.ended()) return op.Blame(absl::FailedPreconditionError("the trace has finished"));
  const bool unwanted = options_.keeps != nullptr && !options_.keeps(def);
  if (def.decomposition != nullptr && (unwanted || def.shape_rule == nullptr)) return op.Decompose(outputs);
  PooledVector<TensorSpec> specs(outputs.size());
  SPOOL_RETURN_IF_ERROR(op.InferOutputs(absl::MakeSpan(specs)));
  if (outputs.empty()) return absl::OkStatus();
  if (op.attrs().Find(attr::kFunction) == nullptr) {
    if (const Tensor error = Colocate(op); error.defined()) return op.PassOn(error, outputs);
  }
  if (def.op_class == OpClass::kState) return RecordState(op, outputs[0]);

  absl::StatusOr<GraphNode> node = NodeFor(op);
  if (!node.ok()) return node.status();
  const Device device = DeviceFor(op);
  for (size_t i = 0; i < specs.size(); ++i) {
    outputs[i] = Wrap(node->outputs.emplace_back(graph_.AddValue({specs[i]})), device);
  }
  graph_.nodes.push_back(*std::move(node));
  return absl::OkStatus();
}

Tracer::Cell& Tracer::CellFor(const Tensor& cell) {
  const auto [position, added] = cell_positions_.try_emplace(cell.handle(), cells_.size());
  if (added) cells_.push_back({cell});
  return cells_[position->second];
}

const Tensor& Tracer::Read(const Tensor& cell) {
  Tensor& value = CellFor(cell).value;
  if (!value.defined())
    value = Append({.op = &ops::kReadVariable, .inputs = {*IdOf(cell)}}, cell.spec(), cell.device());
  return value;
}

void Tracer::Write(const Tensor& cell, const Tensor& value) {
  Cell& state = CellFor(cell);
  state.value = value;
  state.written = true;
}

void Tracer::Bind(const Variable& variable, const Tensor& value) {
  Cell& state = CellFor(variable.cell());
  state.value = value;
  state.bound = true;
}

absl::Status Tracer::RecordState(AbstractOperation& op, Tensor& output) {
  const ContextScope here(context_);
  const OriginScope named(op.origin());
  const TensorDeviceScope placed(op.num_inputs() > 0 ? op.input(0) : Tensor());
  const bool is_update = op.def().decomposition != nullptr;
  bool after_update = is_update && update_.has_value();
  for (int i = 0; i < op.num_inputs(); ++i) after_update |= updated_.contains(op.input(i).handle());
  if (after_update) SPOOL_RETURN_IF_ERROR(DecomposeUpdate());

  if (&op.def() == &ops::kReadVariable || &op.def() == &ops::kNextKey) {
    output = Read(op.input(0));
    if (&op.def() == &ops::kNextKey) Write(op.input(0), output + Constant<int64_t>({0, 1}));
    return absl::OkStatus();
  }
  output = Immediate(true, DType::kBool);
  if (&op.def() == &ops::kAssignVariables) {
    TensorList values;
    for (int i = 1; i < op.num_inputs(); i += 2) {
      if (CarriesError(values.emplace_back(StopGradient(op.input(i))))) output = values.back();
    }
    for (int i = 0; i < op.num_inputs() && !CarriesError(output); i += 2) Write(op.input(i), values[i / 2]);
    return absl::OkStatus();
  }
  if (!is_update) return op.Blame(absl::UnimplementedError("an op on variables needs a decomposition to be traced"));

  const auto is_cell = [&](int i) { return isa<VariableCell>(op.input(i).handle()); };
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (is_cell(i) && (CellFor(op.input(i)).written || CellFor(op.input(i)).bound)) return op.Decompose({&output, 1});
  }
  absl::StatusOr<GraphNode> node = NodeFor(op);
  if (!node.ok()) return node.status();
  update_ = *std::move(node);
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (is_cell(i)) updated_.insert(op.input(i).handle());
  }
  return absl::OkStatus();
}

absl::Status Tracer::DecomposeUpdate() {
  const GraphNode node = *std::exchange(update_, std::nullopt);
  updated_.clear();
  const OriginScope named(node.origin);
  const OperationPtr op = context_.CreateOperation();
  op->Reset(*node.op);
  Device device;
  for (const ValueId id : node.inputs) {
    if (IsVariable(graph_.values[id])) device = graph_.values[id].constant.device();
  }
  for (const ValueId id : node.inputs) {
    op->AddInput(IsVariable(graph_.values[id]) ? graph_.values[id].constant : Wrap(id, device));
  }
  op->SetAttrs(Attrs(node.attrs));
  Tensor done;
  SPOOL_RETURN_IF_ERROR(op->Decompose({&done, 1}));
  return done.status();
}

void Tracer::AppendWrites(PublicCall& call) {
  const TensorSpec done{DType::kBool, {}};
  // The update can run out of memory, and the assignments cannot fail, so they come after it.
  if (update_.has_value()) Append(*update_, done);
  GraphNode assign{.op = &ops::kAssignVariables, .inputs = {}};
  for (const Cell& state : cells_) {
    if (!state.written || state.bound) continue;
    if (AsCell(state.cell).serial() < last_serial_ || AsCell(state.cell).Load().defined()) {
      assign.inputs.insert(assign.inputs.end(), {*IdOf(state.cell), *IdOf(state.value)});
    } else if (!state.cell.handle()->unique()) {
      call.Refuse("a variable of ", state.cell,
                  " was created in the traced function and outlives it, so each run would ",
                  "start it again. Create models, optimizers and generators before the call");
    }
  }
  if (!assign.inputs.empty()) Append(std::move(assign), done);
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
    const OriginScope unnamed({});
    traced = f(absl::MakeSpan(traced));
  }
  return tracing.tracer().Finish(call, traced);
}

bool Tracing() {
  const AbstractContext* context = &CurrentContext();
  while (isa<DecoratorContext>(context) && !isa<TracingContext>(context)) {
    context = &cast<DecoratorContext>(context)->parent();
  }
  return isa<TracingContext>(context);
}

}  // namespace spool::internal
