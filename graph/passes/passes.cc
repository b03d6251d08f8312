#include <spool/abstract/context.h>
#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/graph/passes.h>
#include <spool/ir/node_operation.h>

#include <mutex>

namespace spool {
namespace {

std::mutex device_passes_mutex;

// Never destroyed, so that the destructors of static objects can compile.
std::vector<internal::DevicePass>& AddedPasses() {
  static auto* const passes = new std::vector<internal::DevicePass>;
  return *passes;
}

}  // namespace

std::vector<internal::DevicePass> internal::DevicePasses() {
  const std::lock_guard lock(device_passes_mutex);
  return AddedPasses();
}

void internal::AddDevicePass(DevicePass pass) {
  const std::lock_guard lock(device_passes_mutex);
  AddedPasses().push_back(std::move(pass));
}

absl::Status internal::RunPasses(Graph& graph, Device device, const PassOptions& options) {
  const auto run_checked = [&](const std::string& name, const Pass& pass) {
    absl::Status status = pass ? pass(graph) : Invalid("it is empty");
    if (status.ok()) status = graph.Check();
    if (!status.ok()) return Prefixed(name, status);
    if (options.prune) Prune(graph);
    return status;
  };
  if (options.merge_equal_nodes) CancelCasts(graph);
  if (options.fold_constants) FoldConstants(graph);
  if (options.merge_equal_nodes) MergeEqualNodes(graph);
  if (options.prune) Prune(graph);
  for (size_t i = 0; i < options.custom.size(); ++i)
    SPOOL_RETURN_IF_ERROR(run_checked(Text("custom pass ", i), options.custom[i]));
  for (const DevicePass& pass : DevicePasses()) {
    if (options.plugins && device.name().starts_with(pass.device_type + ":"))
      SPOOL_RETURN_IF_ERROR(run_checked("the pass " + Quoted(pass.name), pass.run));
  }
  if (options.native) return options.native.Apply(graph);
  if (options.fuse_epilogues && options.prune) FusePooling(graph);
  if (options.fuse_epilogues) FuseEpilogues(graph);
  if (options.fuse_elementwise) FuseElementwise(graph);
  return absl::OkStatus();
}

absl::Status Optimize(Graph& graph, const PassOptions& options) {
  Graph optimized = graph;
  absl::Status status = optimized.Check();
  if (status.ok()) status = internal::RunPasses(optimized, CurrentContext().DefaultDevice(), options);
  if (!status.ok()) return ReportError(internal::Prefixed("Optimize", status));
  graph = std::move(optimized);
  return status;
}

}  // namespace spool
