// What the back ends share in turning a finished ScalarGraph into instructions.
#pragma once

#include <spool/ir/scalar/scalar_graph.h>

#include <vector>

namespace spool::internal {

// How many nodes are inputs or constants. They come first, and each keeps the register of its own number.
ScalarId CountLeaves(const ScalarGraph& graph);

// A ChainProduct differs from a product only where that is NaN. So the nodes that are `plain` may be multiplied, as
// long as the graph is run again, with care, whenever one of the `suspect` outputs is NaN.
struct RelaxedProducts {
  explicit RelaxedProducts(const ScalarGraph& graph);

  // By node.
  std::vector<bool> plain;
  std::vector<ScalarId> suspect;
};

// Operands that it does not take are kScalarZero.
struct ScalarInstruction {
  ScalarId result;
  std::array<ScalarId, 3> operands;
};

// Gives a register for each node that the instructions use, in their order. A register is used again after its node's
// last use, except those of the leaves and the outputs.
std::vector<ScalarId> AssignRegisters(const ScalarGraph& graph, absl::Span<const ScalarInstruction> instructions);

}  // namespace spool::internal
