// Gathers maps of one shape into FusedLoop nodes, in one sweep.
//
// A cluster stays open until a node outside it needs one of its values, and is placed just before that node. Open
// clusters have no users yet, so joining two can never make a cycle.
//
// An open cluster keeps its inputs in memory past their time. All are closed before that raises the peak.
#include <spool/abstract/strided_handle.h>
#include <spool/graph/passes.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/kernel_description.h>
#include <spool/ir/liveness.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <algorithm>
#include <unordered_map>

namespace spool::internal {
namespace {

// Spells out the casts within ops. An elementwise op or a reduction computes on halves in f32, and rounds its result.
// A sum of bools or integers is taken in i64.
void SpellOutCasts(Graph& graph) {
  const auto dtype_of = [&](ValueId id) { return graph.values[id].spec.dtype; };
  const auto is_half = [&](ValueId id) { return IsHalf(dtype_of(id)); };
  const auto add_wide = [&](ValueId like) {
    return graph.AddValue({{is_half(like) ? DType::kF32 : DType::kI64, graph.values[like].spec.shape}});
  };
  for (GraphNode& node : std::exchange(graph.nodes, {})) {
    const auto add_cast = [&](ValueId from, ValueId to) {
      graph.nodes.push_back({&ops::kCast, {from}, {to}, {{&attr::kDType, dtype_of(to)}}, node.origin});
    };
    if (IsReduction(node) && dtype_of(node.inputs[0]) != dtype_of(node.outputs[0])) {
      const ValueId narrow = node.inputs[0];
      node.inputs[0] = add_wide(narrow);
      add_cast(narrow, node.inputs[0]);
    }
    if (!(IsBuiltInElementwise(*node.op) || IsReduction(node)) || !is_half(node.inputs.back())) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    for (ValueId& input : node.inputs) {
      if (!is_half(input)) continue;
      const ValueId narrow = std::exchange(input, add_wide(input));
      if (const auto* immediate = dyn_cast<ImmediateHandle>(graph.values[narrow].constant.handle())) {
        graph.values[input].constant = Immediate(immediate->number(), DType::kF32);
      } else {
        add_cast(narrow, input);
      }
    }
    const ValueId result = node.outputs[0];
    if (is_half(result)) node.outputs[0] = add_wide(result);
    graph.nodes.push_back(node);
    if (is_half(result)) add_cast(node.outputs[0], result);
  }
}

class ElementwiseFuser {
 public:
  explicit ElementwiseFuser(Graph& graph)
      : graph_(graph),
        liveness_(graph),
        uses_(CountUses(graph)),
        nodes_(std::exchange(graph.nodes, {})),
        cluster_of_(graph.values.size(), kNone),
        readers_(graph.values.size()) {}

  void Run() {
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      // A loop stores none of its inner values, and its result can take the place of an input.
      if (liveness_.live_bytes(i) + overdue_bytes_ - largest_overdue_ > liveness_.budget()) CloseAll();
      const std::vector<ValueId> inputs = nodes_[i].inputs;
      if (IsMap(graph_, nodes_[i])) {
        Join(i);
      } else if (!EndWithReduction(i)) {
        if (nodes_[i].writes_variables() || WouldBeCopied(nodes_[i])) CloseAll();
        for (const ValueId input : inputs) Close(cluster_of_[input]);
        graph_.nodes.push_back(std::move(nodes_[i]));
      }
      for (const ValueId input : inputs) {
        if (liveness_.last_use(input) == i) MarkOverdue(liveness_.owner(input));
      }
    }
    CloseAll();
  }

 private:
  static constexpr int kNone = -1;

  const Shape& ShapeOf(ValueId id) const { return graph_.values[id].spec.shape; }

  // Whether `node` updates a value that an open cluster has yet to read.
  bool WouldBeCopied(const GraphNode& node) const {
    return node.op->aliasing == Aliasing::kUpdate &&
           std::ranges::any_of(node.inputs, [&](ValueId id) { return readers_[liveness_.owner(id)].count > 0; });
  }

  void MarkOverdue(ValueId owner) {
    Readers& readers = readers_[owner];
    if (readers.count == 0 || readers.overdue) return;
    readers.overdue = true;
    overdue_bytes_ += liveness_.bytes(owner);
    largest_overdue_ = std::max(largest_overdue_, liveness_.bytes(owner));
  }

  // Counts a member that joins an open cluster, or with a `change` of -1 one whose cluster closes.
  void CountReads(int member, int change) {
    for (const ValueId input : nodes_[member].inputs) {
      if (cluster_of_[input] != kNone) continue;
      Readers& readers = readers_[liveness_.owner(input)];
      readers.count += change;
      if (readers.count > 0 || !readers.overdue) continue;
      readers.overdue = false;
      overdue_bytes_ -= liveness_.bytes(input);
      largest_overdue_ = std::min(largest_overdue_, overdue_bytes_);
    }
  }

  void Add(int node, int cluster) {
    clusters_[cluster].push_back(node);
    cluster_of_[nodes_[node].outputs[0]] = cluster;
  }

  void Join(int node) {
    const std::vector<ValueId>& inputs = nodes_[node].inputs;
    for (const ValueId input : inputs) {
      if (ShapeOf(input) != ShapeOf(nodes_[node].outputs[0])) Close(cluster_of_[input]);
    }
    CountReads(node, 1);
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
    if (!IsReduction(nodes_[node])) return false;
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
    for (const int member : members) CountReads(member, -1);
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
      inner[output] = body.AddValue({graph_.values[output].spec});
      node.outputs[0] = inner[output];
    }
    for (const ValueId output : fused.outputs) body.outputs.push_back(inner[output]);
    fused.attrs.emplace_back(&attr::kFunction, Interpreted("loop", std::move(body)));
    return fused;
  }

  // The members of open clusters that read an owner's memory, and whether only they still need it.
  struct Readers {
    int count = 0;
    bool overdue = false;
  };

  Graph& graph_;
  Liveness liveness_;
  std::vector<int> uses_;
  std::vector<GraphNode> nodes_;
  // The positions in `nodes_` of each cluster's members. Empty once it is closed or has joined another.
  std::vector<std::vector<int>> clusters_;
  int first_open_ = 0;
  // By value, for those in an open cluster.
  std::vector<int> cluster_of_;
  // By owner.
  std::vector<Readers> readers_;
  int64_t overdue_bytes_ = 0;
  int64_t largest_overdue_ = 0;
};

}  // namespace

void FuseElementwise(Graph& graph) {
  SpellOutCasts(graph);
  ElementwiseFuser(graph).Run();
}

}  // namespace spool::internal
