// Graph files: a computation with its constants and variables, for a program that lacks the model's code.
#pragma once

#include <spool/ir/graph.h>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <string>

namespace spool {

// Saves the variables with their present values. If it fails, an older file at `path` stays whole.
absl::Status SaveGraph(const Graph& graph, const std::string& path);

struct LoadGraphOptions {
  // The definitions of your own ops that the graph uses. They are found by name.
  absl::Span<const OpDef* const> ops = {};
};

// The graph has new variables, with the saved values. A file that is damaged, from a newer version of the format, or
// not a sound graph is refused.
absl::StatusOr<Graph> LoadGraph(const std::string& path, const LoadGraphOptions& options = {});

}  // namespace spool
