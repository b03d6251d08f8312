// Turns a graph of small tensors into one of scalars.
#pragma once

#include <spool/ir/graph.h>
#include <spool/ir/scalar/scalar_graph.h>

#include <optional>

namespace spool::internal {

inline bool HasScalars(DType dtype) { return dtype == DType::kBool || dtype == DType::kF32 || dtype == DType::kF64; }

// What the tensors' ops would cost, in scalar additions. Scalars that would cost more are not worth having.
struct ScalarBudget {
  // For each node that is not a view.
  int64_t per_node;
  // For running the graph at all.
  int64_t per_run = 0;
};

// `graph` uses no variables. The result's inputs and outputs are the elements of its own, in row-major order. Gives
// nothing if that is over the budget, or needs arithmetic on integers or halves, a branch, or an op that can fail.
std::optional<ScalarGraph> Scalarize(const Graph& graph, const ScalarBudget& budget);

}  // namespace spool::internal
