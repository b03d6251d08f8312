// Prepares a graph for the back end that writes C.
#pragma once

#include <spool/backends/c/c_file.h>
#include <spool/ir/scalar/scalar_function.h>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

namespace spool::internal {

// `graph` uses no variables. In the result, and in the functions of its nodes, each op that cannot be written whole is
// decomposed if it can be, and the passes have run.
absl::StatusOr<Graph> LowerForC(const Graph& graph);

// Goes into the functions of nodes too.
void ForEachScalarFunction(const Graph& graph, absl::FunctionRef<void(const ScalarFunction&)> visit);

}  // namespace spool::internal
