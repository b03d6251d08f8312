#include <spool/abstract/context.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/ir/node_operation.h>

#include <algorithm>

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

void TrimToNodes(Graph& graph) {
  enum Role : uint8_t { kUnseen, kMade, kListed };
  std::vector<Role> roles(graph.values.size(), kUnseen);
  graph.inputs.clear();
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (roles[input] != kUnseen || graph.values[input].constant.defined()) continue;
      roles[input] = kListed;
      graph.inputs.push_back(input);
    }
    for (const ValueId output : node.outputs) roles[output] = kMade;
  }
  for (const ValueId output : std::exchange(graph.outputs, {})) {
    if (std::exchange(roles[output], kListed) == kMade) graph.outputs.push_back(output);
  }
}

void Prune(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId output : graph.outputs) needed[output] = true;
  std::vector<GraphNode> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!node->has_effects() && std::ranges::none_of(node->outputs, [&](ValueId id) -> bool { return needed[id]; }))
      continue;
    for (const ValueId input : node->inputs) needed[input] = true;
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id] && graph.values[id].name.empty()) graph.values[id].constant = {};
  }
}

}  // namespace spool::internal
