// Names for the inputs and outputs of a graph, for a program that matches them by name.
#pragma once

#include <spool/ir/graph.h>

namespace spool::internal {

// Each has the name of its value, unless that is empty or taken. It is then "input_0" or "output_0", by its position.
std::vector<std::string> InputNames(const Graph& graph);
std::vector<std::string> OutputNames(const Graph& graph);

}  // namespace spool::internal
