#include <spool/abstract/context.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/ir/node_operation.h>

namespace spool::internal {
namespace {

absl::Status NoElements() { return absl::FailedPreconditionError("a node of a graph has no elements"); }

class SpecHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"SpecHandle"};

  explicit SpecHandle(const TensorSpec& spec) : AbstractTensorHandle(kKind, spec, {}) {}

  absl::Status CopyToHost(void*) const override { return NoElements(); }
};

}  // namespace

NodeOperation::NodeOperation(const Graph& graph, const GraphNode& node) : AbstractOperation(kKind, &CurrentContext()) {
  const OriginScope named(node.origin);
  Reset(*node.op);
  for (const ValueId id : node.inputs) {
    const GraphValue& value = graph.values[id];
    AddInput(IsVariable(value) ? value.constant : MakeTensor<SpecHandle>(value.spec));
  }
  SetAttrs(Attrs(node.attrs));
}

absl::Status NodeOperation::Execute(absl::Span<Tensor>) { return NoElements(); }

bool IsVariable(const GraphValue& value) { return isa<VariableCell>(value.constant.handle()); }

std::vector<int> CountUses(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const ValueId output : graph.outputs) ++uses[output];
  return uses;
}

}  // namespace spool::internal
