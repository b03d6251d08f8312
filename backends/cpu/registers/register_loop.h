// Hands a small graph, and the Scans whose bodies are small, to the register machine.
#pragma once

#include <spool/ir/graph.h>

namespace spool::internal {

// `graph` uses no variables. What is handed over becomes one node, which only a CPU program can run.
void MoveToRegisters(Graph& graph);

// The same for each run of nodes on a few elements, in a graph whose maps are fused.
void MoveTinyRunsToRegisters(Graph& graph);

}  // namespace spool::internal
