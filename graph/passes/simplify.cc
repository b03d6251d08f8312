// The passes that remove nodes: folding constants, and merging equal nodes.
#include <spool/abstract/context.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/graph_ops.h>
#include <spool/graph/key.h>
#include <spool/graph/passes.h>
#include <spool/ir/liveness.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/op_list.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace spool::internal {
namespace {

// A barrier is there to keep a recomputation apart from the first one.
bool MustRun(const GraphNode& node) {
  return node.has_effects() || node.op == &ops::kReadVariable || node.op == &ops::kBarrier;
}

bool WorthFolding(const Graph& graph, const GraphNode& node) {
  constexpr int64_t kSmall = 4096;
  int64_t spare = kSmall;
  for (const ValueId input : node.inputs) {
    if (!graph.values[input].constant.defined()) return false;
    spare += graph.values[input].constant.size();
  }
  for (const ValueId output : node.outputs) spare -= graph.values[output].spec.shape.Product();
  // A loop might take any time, and a custom gradient would be lost.
  const auto holds_function = [](const Attribute& attribute) {
    return std::holds_alternative<FunctionPtr>(attribute.value);
  };
  return spare >= 0 && std::ranges::none_of(node.attrs, holds_function);
}

// A node that fails is left to fail when the graph runs.
bool TryFold(Graph& graph, const GraphNode& node, AbstractOperation& op) {
  const OriginScope placed(node.origin);
  op.Reset(*node.op);
  for (const ValueId input : node.inputs) op.AddInput(graph.values[input].constant);
  op.SetAttrs(Attrs(node.attrs));
  TensorList results(node.outputs.size());
  if (!op.Execute(absl::MakeSpan(results)).ok() || !std::ranges::all_of(results, &Tensor::ok)) return false;
  for (size_t i = 0; i < results.size(); ++i) graph.values[node.outputs[i]].constant = std::move(results[i]);
  return true;
}

bool IsOne(const Tensor& constant) {
  return isa<StridedHandle>(constant.handle()) && constant.size() == 1 && !IsHalf(constant.dtype()) &&
         !IsComplex(constant.dtype()) && constant.Item<double>().value_or(0) == 1;
}

struct AddToKey {
  void operator()(const FunctionPtr& function) const { key.Add(reinterpret_cast<uintptr_t>(function.get())); }
  void operator()(const ResourcePtr& resource) const { key.Add(reinterpret_cast<uintptr_t>(resource.get())); }
  void operator()(const auto& value) const { key.Add(value); }
  Key& key;
};

// Empty if the constant is too large to be worth comparing.
std::string KeyOfConstant(const Tensor& constant) {
  constexpr int64_t kMaxBytes = 64;
  const int64_t bytes = constant.size() * SizeOf(constant.dtype());
  alignas(8) char elements[kMaxBytes];
  if (!isa<StridedHandle>(constant.handle()) || bytes > kMaxBytes || !constant.handle()->CopyToHost(elements).ok()) {
    return "";
  }
  Key key;
  key.Add(constant.dtype());
  key.Add(constant.shape());
  key.Add(constant.device());
  key.Add(std::string_view(elements, bytes));
  // An f16 immediate keeps more precision than its element shows.
  if (const auto* immediate = dyn_cast<ImmediateHandle>(constant.handle())) key.Add(immediate->number().ToDouble());
  return std::string(key.bytes());
}

std::string KeyOfNode(const GraphNode& node) {
  Key key;
  key.Add(reinterpret_cast<uintptr_t>(node.op));
  key.Add(node.origin.device);
  key.Add(node.outputs.size());
  key.Add(node.inputs.size());
  for (const ValueId input : node.inputs) key.Add(input);
  for (const Attribute& attribute : node.attrs) {
    key.Add(reinterpret_cast<uintptr_t>(attribute.key));
    std::visit(AddToKey{key}, attribute.value);
  }
  return std::string(key.bytes());
}

// Keeps the nodes for which `keep` holds, which it is asked in order.
template <class Keep>
void FilterNodes(Graph& graph, Keep keep) {
  std::vector<GraphNode> kept;
  for (GraphNode& node : graph.nodes) {
    if (keep(node)) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
}

// Keeps count of the constants that folding makes, which stay in memory for as long as the graph does.
class FoldedMemory {
 public:
  explicit FoldedMemory(Graph& graph)
      : graph_(graph),
        liveness_(graph),
        uses_(CountUses(graph)),
        holders_(graph.values.size()),
        folded_(graph.values.size()),
        room_(Liveness::kSlack + liveness_.peak_bytes() / 4) {}

  bool HasRoomFor(const GraphNode& node) const {
    int64_t bytes = 0;
    for (const ValueId output : node.outputs) bytes += liveness_.IsView(output) ? 0 : liveness_.bytes(output);
    return bytes <= room_;
  }

  void Replace(ValueId old_value, ValueId new_value) { uses_[new_value] += uses_[old_value]; }

  // Frees the folded inputs that no node is left to use.
  void NoteFolded(const GraphNode& node) {
    for (const ValueId output : node.outputs) {
      folded_[output] = true;
      Hold(output, 1);
    }
    for (const ValueId input : node.inputs) {
      --uses_[input];
      if (uses_[input] > 0 || !folded_[input] || !graph_.values[input].name.empty()) continue;
      graph_.values[input].constant = {};
      Hold(input, -1);
    }
  }

 private:
  void Hold(ValueId id, int change) {
    int& holders = holders_[liveness_.owner(id)];
    if (holders == 0 || holders + change == 0) room_ -= change * liveness_.bytes(id);
    holders += change;
  }

  Graph& graph_;
  Liveness liveness_;
  // By value. The holders of an owner are the folded values that lie in its memory.
  std::vector<int> uses_;
  std::vector<int> holders_;
  std::vector<bool> folded_;
  int64_t room_;
};

// Lets the results of a node stand for those of an equal one at a later time, if `may_stay` allows that for each.
void MergeWhere(Graph& graph, absl::FunctionRef<bool(ValueId earlier, int time)> may_stay) {
  std::vector<ValueId> replacement(graph.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::unordered_map<std::string, ValueId> constants;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    std::string key = graph.values[id].constant.defined() ? KeyOfConstant(graph.values[id].constant) : "";
    if (!key.empty()) replacement[id] = constants.try_emplace(std::move(key), id).first->second;
  }

  std::unordered_map<std::string, std::vector<ValueId>> results(graph.nodes.size());
  int time = -1;
  FilterNodes(graph, [&](GraphNode& node) {
    ++time;
    for (ValueId& input : node.inputs) input = replacement[input];
    if (MustRun(node)) return true;
    std::vector<ValueId>& earlier = results[KeyOfNode(node)];
    if (earlier.empty() || !std::ranges::all_of(earlier, [&](ValueId id) { return may_stay(id, time); })) {
      earlier = node.outputs;
      return true;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) replacement[node.outputs[i]] = earlier[i];
    return false;
  });
  for (ValueId& output : graph.outputs) output = replacement[output];
}

}  // namespace

void FoldConstants(Graph& graph) {
  const OperationPtr op = BaseContext().CreateOperation();
  std::vector<ValueId> replacement(graph.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  // Every gradient starts from a 1, which a sum then broadcasts. A product with that is exactly its other factor.
  std::vector<bool> broadcast_one(graph.values.size());
  const auto all_ones = [&](ValueId id) { return broadcast_one[id] || IsOne(graph.values[id].constant); };

  FoldedMemory memory(graph);
  FilterNodes(graph, [&](GraphNode& node) {
    for (ValueId& input : node.inputs) input = replacement[input];
    const ValueId result = node.outputs[0];
    if (node.op == &ops::kBroadcastTo) broadcast_one[result] = all_ones(node.inputs[0]);
    if (node.op == &ops::kChainProduct && all_ones(node.inputs[0]) &&
        graph.values[node.inputs[1]].spec == graph.values[result].spec) {
      replacement[result] = node.inputs[1];
      memory.Replace(result, node.inputs[1]);
      return false;
    }
    if (MustRun(node) || !WorthFolding(graph, node) || !memory.HasRoomFor(node) || !TryFold(graph, node, *op))
      return true;
    memory.NoteFolded(node);
    return false;
  });
  for (ValueId& output : graph.outputs) output = replacement[output];
}

// A merged result is kept from its first computation to its last use, which can take far more memory than computing it
// twice. If it does, only the results that are still live anyway are used again.
void MergeEqualNodes(Graph& graph) {
  constexpr int64_t kTinyBytes = 64;
  const Liveness before(graph);
  const std::vector<GraphNode> nodes = graph.nodes;
  const std::vector<ValueId> outputs = graph.outputs;
  MergeWhere(graph, [](ValueId, int) { return true; });
  if (graph.nodes.size() == nodes.size() || Liveness(graph).peak_bytes() <= before.budget()) return;

  graph.nodes = nodes;
  graph.outputs = outputs;
  MergeWhere(graph, [&](ValueId earlier, int time) {
    return before.IsView(earlier) || before.bytes(earlier) <= kTinyBytes || before.last_use(earlier) >= time;
  });
}

}  // namespace spool::internal
