// ExportC: a graph as C99 source, for firmware and for programs that cannot link Spool.
#pragma once

#include <spool/ir/graph.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <string>
#include <vector>

namespace spool {

struct ExportOptions {
  // The C identifier that names the function, and that every other name in the files starts with.
  std::string name = "model";
  // More sets of inputs to run the graph on, so that its lifted functions take more of their branches.
  std::vector<std::vector<Tensor>> examples = {};
  // Write code that has a branch which no example took. It returns 2 if it comes to one.
  bool allow_untaken_branches = false;
};

// Writes `path`, which ends in ".c", and a header beside it. They need only <math.h>, and allocate nothing. With the
// name "step", the header has STEP_WORKSPACE_BYTES and
//
//   int step(const float* x0, ..., float* y0, ..., void* workspace);
//
// The arrays are dense and row-major. The function returns 0, or 1 for bad data such as an index out of range, and
// writes nothing unless it succeeds.
//
// The variables that the graph only reads become constants. Those that it writes are the members of a struct
// `step_state`, a pointer to which comes before the workspace. `step_initial_state` has their present values.
absl::Status ExportC(const Graph& graph, const std::string& path, const ExportOptions& options = {});

// One of several functions in a file.
struct ExportedFunction {
  // It follows the name of the options and an underscore.
  std::string name;
  // What it computes.
  Graph graph;
  // In place of those of the options.
  std::vector<std::vector<Tensor>> examples = {};
};

// The same for several functions, such as a policy and its training step. They share one state, which has the variables
// that any of them writes.
absl::Status ExportC(absl::Span<const ExportedFunction> functions, const std::string& path,
                     const ExportOptions& options = {});

}  // namespace spool
