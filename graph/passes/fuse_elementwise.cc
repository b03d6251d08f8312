// Gathers elementwise nodes of one shape into FusedLoop nodes, in one sweep.
//
// A cluster stays open until a node outside it needs one of its values, and is placed just before that node. Open
// clusters have no users yet, so joining two can never make a cycle.
#include <spool/graph/fused_lowering.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/graph_ops.h>
#include <spool/graph/passes.h>
#include <spool/ir/node_operation.h>

#include <algorithm>
#include <unordered_map>

namespace spool::internal {
namespace {

class ElementwiseFuser {
 public:
  explicit ElementwiseFuser(Graph& graph)
      : graph_(graph),
        uses_(CountUses(graph)),
        nodes_(std::exchange(graph.nodes, {})),
        cluster_of_(graph.values.size(), kNone) {}

  void Run() {
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (FusesElementwise(graph_, nodes_[i])) {
        Join(i);
      } else if (!EndWithReduction(i)) {
        if (nodes_[i].writes_variables()) CloseAll();
        for (const ValueId input : nodes_[i].inputs) Close(cluster_of_[input]);
        graph_.nodes.push_back(std::move(nodes_[i]));
      }
    }
    CloseAll();
  }

 private:
  static constexpr int kNone = -1;

  const Shape& ShapeOf(ValueId id) const { return graph_.values[id].spec.shape; }

  void Add(int node, int cluster) {
    clusters_[cluster].push_back(node);
    cluster_of_[nodes_[node].outputs[0]] = cluster;
  }

  void Join(int node) {
    const std::vector<ValueId>& inputs = nodes_[node].inputs;
    for (const ValueId input : inputs) {
      if (ShapeOf(input) != ShapeOf(nodes_[node].outputs[0])) Close(cluster_of_[input]);
    }
    int joined = static_cast<int>(clusters_.size());
    clusters_.emplace_back();
    Add(node, joined);
    for (const ValueId input : inputs) {
      int other = cluster_of_[input];
      if (other == kNone || other == joined) continue;
      // Moving the smaller one keeps the whole pass near linear.
      if (clusters_[other].size() > clusters_[joined].size()) std::swap(other, joined);
      for (const int member : std::exchange(clusters_[other], {})) Add(member, joined);
    }
  }

  // The values of a cluster that something outside it uses.
  std::vector<ValueId> Escaping(const std::vector<int>& members) const {
    std::unordered_map<ValueId, int> inner_uses;
    for (const int member : members) {
      for (const ValueId input : nodes_[member].inputs) ++inner_uses[input];
    }
    std::vector<ValueId> escaping;
    for (const int member : members) {
      const ValueId output = nodes_[member].outputs[0];
      if (uses_[output] == 0 || uses_[output] > inner_uses[output]) escaping.push_back(output);
    }
    return escaping;
  }

  // A reduction joins a cluster only if no other value of it has to reach memory.
  bool EndWithReduction(int node) {
    if (!FusesAsReduction(nodes_[node])) return false;
    const int cluster = cluster_of_[nodes_[node].inputs[0]];
    if (cluster == kNone) return false;
    std::vector<int> members = clusters_[cluster];
    members.push_back(node);
    if (Escaping(members).size() != 1) return false;
    Add(node, cluster);
    Close(cluster);
    return true;
  }

  void CloseAll() {
    for (; first_open_ < std::ssize(clusters_); ++first_open_) Close(first_open_);
  }

  void Close(int cluster) {
    if (cluster == kNone || clusters_[cluster].empty()) return;
    std::vector<int> members = std::exchange(clusters_[cluster], {});
    std::ranges::sort(members);
    for (const int member : members) cluster_of_[nodes_[member].outputs[0]] = kNone;
    graph_.nodes.push_back(members.size() == 1 ? std::move(nodes_[members[0]]) : Fused(members));
  }

  GraphNode Fused(const std::vector<int>& members) {
    GraphNode fused{
        .op = &ops::kFusedLoop, .inputs = {}, .outputs = Escaping(members), .origin = nodes_[members.back()].origin};
    Graph body;
    std::unordered_map<ValueId, ValueId> inner;
    for (const int member : members) {
      GraphNode& node = body.nodes.emplace_back(std::move(nodes_[member]));
      for (ValueId& input : node.inputs) {
        if (!inner.contains(input)) {
          inner[input] = body.AddInput(graph_.values[input].spec, "");
          fused.inputs.push_back(input);
        }
        input = inner[input];
      }
      const ValueId output = node.outputs[0];
      node.outputs[0] = inner[output] = body.AddValue({graph_.values[output].spec});
    }
    for (const ValueId output : fused.outputs) body.outputs.push_back(inner[output]);
    fused.attrs.emplace_back(&attr::kFunction, Interpreted("loop", std::move(body)));
    return fused;
  }

  Graph& graph_;
  std::vector<int> uses_;
  std::vector<GraphNode> nodes_;
  // The positions in `nodes_` of each cluster's members. Empty once it is closed or has joined another.
  std::vector<std::vector<int>> clusters_;
  int first_open_ = 0;
  // By value, for those in an open cluster.
  std::vector<int> cluster_of_;
};

}  // namespace

void FuseElementwise(Graph& graph) { ElementwiseFuser(graph).Run(); }

}  // namespace spool::internal
