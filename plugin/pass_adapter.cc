// A plugin's pass as a function of a Graph.
#include <spool/base/message.h>
#include <spool/plugin/adapters.h>
#include <spool/plugin/builder.h>

#include <numeric>

namespace spool::internal {
namespace {

// Shows the plugin a graph, and collects its changes.
class GraphEditor final : public Builder, public SpoolGraph {
 public:
  explicit GraphEditor(Graph& graph)
      : SpoolGraph(Blank<SpoolGraph>()),
        graph_(graph),
        old_(std::exchange(graph.nodes, {})),
        makers_(graph.values.size(), -1),
        replacements_(graph.values.size()) {
    std::iota(replacements_.begin(), replacements_.end(), 0);
    for (const GraphNode& node : old_) Show(node);
    builder = this;
    nodes = shown_.pointers();
    num_nodes = shown_.size();
    maker = [](SpoolGraph* self, SpoolValue value) {
      const std::vector<int64_t>& makers = static_cast<GraphEditor*>(self)->makers_;
      return value >= 0 && value < std::ssize(makers) && makers[value] >= 0 ? self->nodes[makers[value]] : nullptr;
    };
    replace = [](SpoolGraph* self, SpoolValue value, SpoolValue with) {
      auto& editor = *static_cast<GraphEditor*>(self);
      editor.Serve([&] { return editor.Replace(value, with); });
    };
  }

  // Each new node runs as soon as its inputs are there. The caller checks the result.
  void Finish() {
    std::vector<std::vector<GraphNode>> due(old_.size() + 1);
    makers_.resize(graph_.values.size(), -1);
    for (GraphNode& node : std::exchange(graph_.nodes, {})) {
      int64_t after = -1;
      for (const ValueId input : node.inputs) after = std::max(after, makers_[input]);
      for (const ValueId output : node.outputs) makers_[output] = after;
      due[after + 1].push_back(std::move(node));
    }
    for (size_t i = 0; i <= old_.size(); ++i) {
      std::ranges::move(due[i], std::back_inserter(graph_.nodes));
      if (i == old_.size()) break;
      for (ValueId& input : graph_.nodes.emplace_back(old_[i]).inputs) input = replacements_[input];
    }
    for (ValueId& output : graph_.outputs) output = replacements_[output];
  }

 private:
  void Show(const GraphNode& node) {
    for (const ValueId output : node.outputs) makers_[output] = shown_.size();
    std::vector<SpoolValue>& ids = ids_.emplace_back(node.inputs.begin(), node.inputs.end());
    ids.insert(ids.end(), node.outputs.begin(), node.outputs.end());
    PointerList<SpoolAttribute>& attributes = attributes_.emplace_back(ToAbi(*node.op, Attrs(node.attrs)));
    shown_.Add({sizeof(SpoolNode), node.op->name, ids.data(), std::ssize(node.inputs), ids.data() + node.inputs.size(),
                std::ssize(node.outputs), attributes.pointers(), attributes.size()});
  }

  absl::Status Replace(SpoolValue value, SpoolValue with) {
    SPOOL_RETURN_IF_ERROR(CheckValue(value));
    SPOOL_RETURN_IF_ERROR(CheckValue(with));
    if (value >= std::ssize(replacements_)) return Invalid("cannot replace ", value, ", which the pass itself made");
    if (graph_.values[value].spec != graph_.values[with].spec)
      return Invalid("cannot replace ", graph_.values[value].spec, " with ", graph_.values[with].spec);
    replacements_[value] = static_cast<ValueId>(with);
    return absl::OkStatus();
  }

  int64_t num_values() const override { return std::ssize(graph_.values); }
  TensorSpec SpecOf(ValueId value) const override { return graph_.values[value].spec; }
  ValueId AddConstant(Tensor constant) override { return graph_.AddValue({constant.spec(), "", constant}); }
  absl::Status AddNode(GraphNode node, int num_outputs) override {
    // So that rewrites which follow one another build on one another.
    for (ValueId& input : node.inputs) {
      if (input < std::ssize(replacements_)) input = replacements_[input];
    }
    return graph_.AddNode(std::move(node), num_outputs).status();
  }

  // Until Finish, its nodes are the new ones.
  Graph& graph_;
  const std::vector<GraphNode> old_;
  // By value: the position of the old node that makes it, or -1.
  std::vector<int64_t> makers_;
  std::vector<ValueId> replacements_;

  PointerList<SpoolNode> shown_;
  std::deque<std::vector<SpoolValue>> ids_;
  std::deque<PointerList<SpoolAttribute>> attributes_;
};

absl::Status RunPluginPass(const SpoolPass& pass, Graph& graph) {
  GraphEditor editor(graph);
  SPOOL_RETURN_IF_ERROR(editor.Call([&](SpoolError* error) {
    void* state = pass.data;
    int code = pass.create != nullptr ? pass.create(pass.data, &state, error) : SPOOL_OK;
    if (code != SPOOL_OK) return code;
    code = pass.run(state, &editor, error);
    if (pass.destroy != nullptr) pass.destroy(state);
    return code;
  }));
  editor.Finish();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DevicePass> AdaptPass(const SpoolPass& pass) {
  SPOOL_RETURN_IF_ERROR(RequireCallbacks({{"run", pass.run != nullptr}}));
  if (pass.device_type == nullptr || *pass.device_type == '\0' || std::strchr(pass.device_type, ':') != nullptr)
    return Invalid("it needs a device_type, such as \"cpu\"");
  return DevicePass{pass.name, pass.device_type, [pass](Graph& graph) { return RunPluginPass(pass, graph); }};
}

}  // namespace spool::internal
