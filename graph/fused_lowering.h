// Turns the function of a FusedLoop node into the register program that the CPU runs.
#pragma once

#include <spool/backends/cpu/fused_loop.h>
#include <spool/ir/graph.h>

#include <optional>

namespace spool::internal {

// Halves do not fuse: each of their ops rounds its result.
bool FusesElementwise(const Graph& graph, const GraphNode& node);
bool FusesAsReduction(const GraphNode& node);

// For a body that ends in a reduction, the loop computes that reduction's input. Nothing if the body is not one that
// the fusion pass could have made.
std::optional<FusedLoop> LowerLoop(const Graph& body);

}  // namespace spool::internal
