#include <spool/abstract/error.h>
#include <spool/abstract/message.h>
#include <spool/graph/passes.h>

namespace spool {

absl::Status internal::RunPasses(Graph& graph, const PassOptions& options) {
  if (options.fold_constants) FoldConstants(graph);
  if (options.merge_equal_nodes) MergeEqualNodes(graph);
  if (options.prune) Prune(graph);
  for (size_t i = 0; i < options.custom.size(); ++i) {
    absl::Status status = options.custom[i] ? options.custom[i](graph) : Invalid("it is empty");
    if (status.ok()) status = graph.Check();
    if (!status.ok()) return Prefixed(Text("custom pass ", i), status);
    if (options.prune) Prune(graph);
  }
  if (options.fuse_epilogues) FuseEpilogues(graph);
  if (options.fuse_elementwise) FuseElementwise(graph);
  return absl::OkStatus();
}

absl::Status Optimize(Graph& graph, const PassOptions& options) {
  Graph optimized = graph;
  absl::Status status = optimized.Check();
  if (status.ok()) status = internal::RunPasses(optimized, options);
  if (!status.ok()) return ReportError(internal::Prefixed("Optimize", status));
  graph = std::move(optimized);
  return status;
}

}  // namespace spool
