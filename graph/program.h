// Program: an optimised graph, ready to run on the CPU with no dispatch and no allocation but for its results.
#pragma once

#include <spool/abstract/public_call.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/graph/passes.h>
#include <spool/graph/schedule.h>

#include <memory>
#include <mutex>
#include <vector>

namespace spool::internal {

// Several threads can run it at once. Each run takes an arena of its own.
class Program {
 public:
  // Fails `call`, and gives null, if a pass fails.
  static std::unique_ptr<Program> Build(PublicCall& call, const Graph& graph, const PassOptions& options);

  Program(Graph optimized, bool share_memory);
  ~Program();

  const Graph& graph() const { return graph_; }

  // The inputs are in host memory and fit the graph, and `cpu` is the current context. If the run fails, every output
  // carries the error and no variable has changed.
  void Run(CpuContext& cpu, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const;

 private:
  class Frame;

  Graph graph_;
  Schedule schedule_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace spool::internal
