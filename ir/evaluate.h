// Computes one value of a graph, with no more of its nodes than that needs.
#pragma once

#include <spool/ir/graph.h>

#include <absl/functional/function_ref.h>

namespace spool::internal {

// Runs in the current context. `known` has a place for each value, and keeps those that have been computed. `source`
// gives a value that no node makes, or an undefined tensor. The result is undefined too if it needs such a value, or a
// node that fails or has effects.
Tensor EvaluateValue(const Graph& graph, ValueId id, TensorList& known, absl::FunctionRef<Tensor(ValueId)> source);

}  // namespace spool::internal
