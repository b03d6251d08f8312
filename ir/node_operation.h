// A graph's node as an operation without elements, for the shape and view rules to look at.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/ir/graph.h>

#include <vector>

namespace spool::internal {

class NodeOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"NodeOperation"};

  // The node's inputs must be values of `graph`.
  NodeOperation(const Graph& graph, const GraphNode& node);
  ~NodeOperation() override = default;

  absl::Status Execute(absl::Span<Tensor> outputs) override;
};

bool IsVariable(const GraphValue& value);

// How often each value is the input of a node, or an output of the graph.
std::vector<int> CountUses(const Graph& graph);

// Makes the inputs of `graph` the values that its nodes use and do not make, constants aside, and keeps only the
// outputs that they make, once each. One node with those inputs and outputs can then stand for them all.
void TrimToNodes(Graph& graph);

// Drops the nodes that no output and no effect depends on.
void Prune(Graph& graph);

}  // namespace spool::internal
