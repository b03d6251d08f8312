// Program: a graph that has been optimised for one device, and is ready to run there.
#pragma once

#include <spool/abstract/execution/public_call.h>
#include <spool/backends/device/device_context.h>
#include <spool/graph/passes.h>
#include <spool/ir/graph.h>

#include <memory>

namespace spool::internal {

// Several threads can run one at once.
class Program {
 public:
  // `device` is the current context. Fails `call`, and gives null, if a pass fails.
  static std::unique_ptr<Program> Build(PublicCall& call, DeviceContext& device, const Graph& graph,
                                        const PassOptions& options);

  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  virtual ~Program() = default;

  const Graph& graph() const { return graph_; }

  // The inputs are on the device and fit the graph, and `device` is the current context. If the run fails, every output
  // carries the error and no variable has changed.
  virtual void Run(DeviceContext& device, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const = 0;

 protected:
  explicit Program(Graph optimized);

  // The inputs of the nodes that write variables, one node after another.
  const std::vector<ValueId>& written() const { return written_; }
  // Runs those nodes on their values. Gives the error, or an undefined tensor.
  Tensor Write(absl::Span<const Tensor> values) const;

 private:
  Graph graph_;
  std::vector<const GraphNode*> writes_;
  std::vector<ValueId> written_;
};

// It runs with no dispatch, and no allocation but for its results. Each run takes an arena of its own.
std::unique_ptr<Program> MakeCpuProgram(Graph optimized, bool share_memory);

// It leaves fusing and replaying to the device, whose context must outlive it.
std::unique_ptr<Program> MakeRecordedProgram(DeviceContext& device, Graph optimized);

}  // namespace spool::internal
