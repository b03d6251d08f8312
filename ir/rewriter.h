// Rewriter: finds patterns in a graph, and puts other nodes in their place.
#pragma once

#include <spool/ir/graph.h>

#include <deque>
#include <vector>

namespace spool::internal {

// Pointers to nodes stay valid until Finish. Every query takes null or kNoValue, and then gives that.
class Rewriter {
 public:
  using Node = const GraphNode*;

  // The graph has no nodes until Finish, which also drops those that nothing needs any more.
  explicit Rewriter(Graph& graph);
  void Finish();

  const Graph& graph() const { return graph_; }
  TensorSpec spec(ValueId id) const { return graph_.values[id].spec; }
  ValueId AddValue(const TensorSpec& spec);
  ValueId AddConstant(const Tensor& constant);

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

  // The Add that alone uses `id`, and its other input, which has the same dtype and shape.
  std::pair<Node, ValueId> ResidualOf(ValueId id) const;

  // Where(mask != 0, cotangent, 0), as the gradient of a Relu is. The cotangent may be a sum that nothing else uses.
  struct Masking {
    Node where = nullptr;
    ValueId mask = kNoValue;
    ValueId cotangent = kNoValue;
    ValueId second_cotangent = kNoValue;
  };
  // It has no `where` unless that makes `id`, from values of its own dtype and shape.
  Masking MaskingOf(ValueId id) const;

  // The outputs of `node` are new values or those of the `old` nodes. It takes the turn of one of these, and may bring
  // forward a few nodes that it needs. False, with no change, if there is no such turn.
  bool Replace(absl::Span<const Node> old, GraphNode node);
  // For new values, from ones that are there before `next`.
  void InsertBefore(Node next, GraphNode node);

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
  void AddLike(Node like, GraphNode node, double turn);
  bool BringForward(const std::vector<ValueId>& inputs, absl::Span<const Node> old, double turn);
  static double TurnOf(Node node) { return static_cast<const Entry*>(node)->turn; }

  Graph& graph_;
  std::deque<Entry> entries_;
  std::vector<Value> values_;
};

}  // namespace spool::internal
