// Follows which elements of a graph's input each element of its result can depend on.
#pragma once

#include <spool/abstract/execution/public_call.h>
#include <spool/ir/graph.h>
#include <spool/solvers/sparse/index_sets.h>

#include <vector>

namespace spool::internal {

// For each element of the only output, a set of elements of the last input. The sets are never too small. They are too
// large where an op is not known here, since all of its results are then taken to depend on all of its inputs.
std::vector<IndexSets::Id> DependenceOnLastInput(PublicCall& call, const Graph& graph, IndexSets& sets);

}  // namespace spool::internal
