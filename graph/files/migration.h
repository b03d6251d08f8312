// Brings the graphs of older files up to date.
#pragma once

#include <spool/ir/graph.h>

namespace spool::internal::graph_file {

// In version 1, AdamUpdate and NextKey worked on variables. `graph` has not been checked yet.
absl::Status MigrateFromVersion1(Graph& graph);

}  // namespace spool::internal::graph_file
