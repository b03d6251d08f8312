// A lifted function as ordinary ops, for a graph file, which cannot hold C++.
#pragma once

#include <spool/abstract/operation.h>

namespace spool::internal {

// Runs every path that is known so far, and chooses among their results. It is an error for an example to take none.
void DecomposeLifted(const AbstractOperation& op, absl::Span<Tensor> outputs);

}  // namespace spool::internal
