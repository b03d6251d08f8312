#include <spool/abstract/cancellation.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/state/transaction.h>
#include <spool/devices/remote/command.h>
#include <spool/devices/remote/remote_context.h>
#include <spool/devices/remote/remote_target.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/scalar/scalar_function.h>

#include <algorithm>
#include <set>

namespace spool::internal::remote {
namespace {

bool ServerHasAllOps(const RemoteContext& context, const Graph& graph) {
  const auto can_run = [&](const Attribute& attribute) {
    const InterpretedFunction* held = TracedFunctionIn(attribute.value);
    return held == nullptr || ServerHasAllOps(context, held->graph());
  };
  return std::ranges::all_of(graph.nodes, [&](const GraphNode& node) {
    // A lifted function is encoded as tensor ops.
    const bool known = context.ServerHas(*node.op) || ScalarFunction::In(Attrs(node.attrs)) != nullptr;
    return known && std::ranges::all_of(node.attrs, can_run);
  });
}

class OpByOp final : public Program {
 public:
  explicit OpByOp(const Graph& graph) : function_("Compile", graph) {}

  Tensor Run(AbstractContext&, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    const ContextScope anywhere(DefaultContext());
    function_.CallTaking(inputs, outputs);
    return {};
  }

 private:
  InterpretedFunction function_;
};

// Each call names the values of the variables, and gets new ids for those that it writes. If it fails on the server,
// these stand for the old values. So the client need not wait to learn which it was.
class RemoteProgram final : public Program {
 public:
  // Null if the graph cannot be sent.
  static std::unique_ptr<Program> Define(const RemoteContext& context, const Graph& graph, const PassOptions& options) {
    Encoder body;
    GraphLinks links;
    if (!ServerHasAllOps(context, graph) || !EncodeGraph(graph, body, &links).ok()) return nullptr;
    std::set<const AbstractTensorHandle*> written;
    for (const GraphNode& node : graph.nodes) {
      for (size_t i = 0; i < node.inputs.size() && node.writes_variables(); i += 2)
        written.insert(graph.values[node.inputs[i]].constant.handle());
    }

    auto program = std::make_unique<RemoteProgram>(context, SpecsOf(graph, graph.outputs));
    Command define(context, kDefine);
    for (const auto flag : kPassFlags) define.Put(options.*flag);
    define.Put(static_cast<bool>(options.native));
    define.PutSize(links.tensors);
    for (const Tensor& linked : links.tensors) {
      const auto* cell = dyn_cast<VariableCell>(linked.handle());
      const bool writes = written.contains(cell);
      define.Put(cell == nullptr ? kLinkedConstant : writes ? kWrittenVariable : kReadVariable);
      if (cell == nullptr) {
        define.PutOperand(*linked.handle());
        continue;
      }
      define.Put(static_cast<int64_t>(cell->serial()));
      define.Put(cell->spec());
      (writes ? program->written_ : program->read_).push_back(Variable::FromCell(linked));
      if (writes) program->results_.push_back(cell->spec());
    }
    define.Put(body.bytes());
    const absl::StatusOr<int64_t> id = define.Queue(1, /*urgent=*/false);
    if (!id.ok()) return nullptr;
    program->id_ = *id;
    return program;
  }

  RemoteProgram(const RemoteContext& context, Specs outputs) : context_(context), results_(std::move(outputs)) {}
  ~RemoteProgram() override {
    if (id_ >= 0) context_.link().Free(id_);
  }

  Tensor Run(AbstractContext&, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    const absl::Status queued = CancellationRequested() ? WasCancelled() : Call(inputs, outputs);
    return queued.ok() ? Tensor() : PublicCall("Compile").Fail(queued);
  }

 private:
  static const VariableCell& CellOf(const Variable& variable) { return *cast<VariableCell>(variable.cell().handle()); }

  absl::Status Call(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const {
    Transaction transaction(written_);
    Command call(context_, kCall);
    call.Put(id_);
    call.Put(static_cast<int64_t>(inputs.size() + read_.size() + written_.size()));
    TensorList held(std::make_move_iterator(inputs.begin()), std::make_move_iterator(inputs.end()));
    for (const Variable& variable : read_) held.push_back(CellOf(variable).Load());
    for (const Tensor& operand : held) {
      if (!operand.defined()) return NeverAssigned();
      call.PutOperand(*operand.handle(), operand.handle()->unique());
    }
    for (size_t i = 0; i < written_.size(); ++i) {
      const AbstractTensorHandle* value = transaction.Seize(i);
      if (value == nullptr) return NeverAssigned();
      call.PutOperand(*value, value->unique());
    }
    call.PutSize(results_);

    TensorList results(results_.size());
    SPOOL_RETURN_IF_ERROR(call.Queue(results_, absl::MakeSpan(results), /*urgent=*/true));
    for (size_t i = 0; i < written_.size(); ++i) CellOf(written_[i]).Store(std::move(results[outputs.size() + i]));
    std::move(results.begin(), results.begin() + std::ssize(outputs), outputs.begin());
    return absl::OkStatus();
  }

  const RemoteContext& context_;
  int64_t id_ = -1;
  std::vector<Variable> read_;
  std::vector<Variable> written_;
  // The outputs, and then the values of `written_`.
  Specs results_;
};

}  // namespace

bool RemoteTarget::Supports(const AbstractOperation& op) const {
  return context_.ServerHas(op.def()) && std::ranges::all_of(op.attrs(), [](const Attribute& attribute) {
           return IsData(attribute) || TracedFunctionIn(attribute.value) != nullptr;
         });
}

std::unique_ptr<Program> RemoteTarget::Delegate(const Graph& graph, const PassOptions& options) const {
  std::unique_ptr<Program> defined = RemoteProgram::Define(context_, graph, options);
  return defined != nullptr ? std::move(defined) : std::make_unique<OpByOp>(graph);
}

}  // namespace spool::internal::remote
