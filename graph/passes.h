// The passes that rewrite a graph to run faster. None changes what happens to NaN.
#pragma once

#include <spool/ir/graph.h>

#include <absl/status/status.h>

#include <functional>
#include <vector>

namespace spool {

// Rewrites a graph in place.
using Pass = std::function<absl::Status(Graph& graph)>;

// A bool, but only a program that sets one links the code that writes and loads C.
class NativeOption {
 public:
  NativeOption() = default;
  // Defined in codegen/.
  NativeOption(bool wanted);

  // Whether native code is wanted.
  explicit operator bool() const { return pass_ != nullptr; }
  // Only the library calls this.
  absl::Status Apply(Graph& graph) const { return pass_(graph); }

 private:
  absl::Status (*pass_)(Graph& graph) = nullptr;
};

// The passes that rewrite the graph itself come first, in the order that they run.
struct PassOptions {
  // Computes, once, the nodes that depend only on constants and are not much larger than those.
  bool fold_constants = true;
  // Computes equal nodes once, and drops a cast to f32 that is only cast back.
  bool merge_equal_nodes = true;
  // Drops the nodes that no output or variable depends on, and with them any error that they would have given.
  bool prune = true;
  // Your own. The graph is checked after each.
  std::vector<Pass> custom = {};
  // The passes that plugins have added for the type of the device.
  bool plugins = true;
  // Lets a matrix product or a convolution add its bias, and apply an activation, while its result is in cache. In the
  // gradient of a Relu and a MaxPool, applies the mask to the pooled values.
  bool fuse_epilogues = true;
  // Runs chains of elementwise ops and casts, and a reduction of their result, a tile at a time.
  bool fuse_elementwise = true;
  // Lets values that are not needed at the same time share memory. This applies when the graph runs.
  bool plan_memory = true;
  // Builds constants into lifted functions, and runs a graph of small tensors, or such a body of a Scan, as scalars.
  // This applies when the graph runs on a CPU.
  bool scalarize = true;
  // As in CompileOptions, for a GraphFunction. It takes the place of the fusions, and of the last two above.
  NativeOption native = {};
};

// For the default device. On failure, `graph` is as it was.
absl::Status Optimize(Graph& graph, const PassOptions& options = {});

namespace internal {

struct DevicePass {
  std::string name;
  std::string device_type;
  Pass run;
};

// The passes of plugins, in the order that they were added.
std::vector<DevicePass> DevicePasses();
void AddDevicePass(DevicePass pass);

// Each takes a sound graph, and leaves one. After a failure of one of the user's passes, it may not be.
absl::Status RunPasses(Graph& graph, Device device, const PassOptions& options);
void FoldConstants(Graph& graph);
void CancelCasts(Graph& graph);
void MergeEqualNodes(Graph& graph);
// It prunes too.
void FusePooling(Graph& graph);
void FuseEpilogues(Graph& graph);
void FuseElementwise(Graph& graph);

}  // namespace internal
}  // namespace spool
