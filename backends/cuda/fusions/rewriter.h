// Rewriter: finds patterns in a graph, and puts nodes of a GPU's own in their place.
#pragma once

#include <spool/backends/cuda/program/job_function.h>
#include <spool/ir/graph.h>

#include <deque>
#include <vector>

namespace spool::internal::cuda {

// Pointers to nodes stay valid until Finish. Every query takes null or kNoValue, and then gives that.
class Rewriter {
 public:
  using Node = const GraphNode*;

  // The graph has no nodes until Finish, which also drops those that nothing needs any more.
  Rewriter(Gpu& gpu, Graph& graph);
  void Finish();

  Gpu& gpu() const { return gpu_; }
  const Graph& graph() const { return graph_; }
  TensorSpec spec(ValueId id) const { return graph_.values[id].spec; }
  ValueId AddValue(const TensorSpec& spec);

  // In their order.
  std::vector<Node> All(const OpDef& op) const;

  Node Maker(ValueId id) const;
  Node MadeBy(const OpDef& op, ValueId id) const;
  std::vector<Node> Users(ValueId id) const;
  // Whether it is no output of the graph, and is the input of one node, once.
  bool IsUsedOnce(ValueId id) const;
  // That node, if it has this op.
  Node OnlyUser(const OpDef& op, ValueId id) const;

  // These go through any reshapes. All but the first stop with kNoValue at a value that is needed elsewhere too.
  ValueId BeforeReshapes(ValueId id) const;
  ValueId BeforeOwnReshapes(ValueId id) const;
  ValueId AfterOwnReshapes(ValueId id) const;

  // The f16 or bf16 value that this is a cast of, reshapes aside.
  ValueId HalfBehind(ValueId id) const;
  bool IsZero(ValueId id) const;

  // Lets `queue` compute the outputs, which are new values or those of the `old` nodes. It takes the turn of one of
  // these, and may bring forward a few nodes that it needs. False, with no change, if there is no such turn.
  bool Replace(absl::Span<const Node> old, std::vector<ValueId> inputs, std::vector<ValueId> outputs, Queue queue);
  // For new values, from inputs of `next`.
  void InsertBefore(Node next, std::vector<ValueId> inputs, std::vector<ValueId> outputs, Queue queue);

 private:
  struct Entry : GraphNode {
    double turn;
    bool replaced = false;
  };
  struct Value {
    Entry* maker = nullptr;
    std::vector<Entry*> users = {};
    bool is_output = false;
  };

  void Add(GraphNode node, double turn);
  void AddJob(Node like, double turn, std::vector<ValueId> inputs, std::vector<ValueId> outputs, Queue queue);
  bool BringForward(const std::vector<ValueId>& inputs, absl::Span<const Node> old, double turn);
  static double TurnOf(Node node) { return static_cast<const Entry*>(node)->turn; }

  Gpu& gpu_;
  Graph& graph_;
  std::deque<Entry> entries_;
  std::vector<Value> values_;
};

}  // namespace spool::internal::cuda
