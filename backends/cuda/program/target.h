// A GPU as a target of the compiler. Its programs are generated kernels and eager ones, replayed as a CUDA graph.
#pragma once

#include <spool/backends/cuda/program/fuser.h>
#include <spool/ir/target.h>

namespace spool::internal::cuda {

class GpuTarget final : public Target {
 public:
  explicit GpuTarget(Gpu& gpu) : gpu_(gpu), fuser_(gpu) {}

  const Fuser& fuser() const { return fuser_; }

  bool Supports(const AbstractOperation& op) const override;
  bool takes_epilogues() const override { return false; }
  std::vector<ValueId> Fuse(Graph& graph, absl::Span<const ValueId> steady) const override;
  std::unique_ptr<Program> Lower(Graph graph, bool share_memory) const override;

 private:
  Gpu& gpu_;
  mutable Fuser fuser_;
};

}  // namespace spool::internal::cuda
