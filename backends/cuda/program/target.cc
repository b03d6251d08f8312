#include <spool/backends/cuda/fusions/fusions.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/cuda/program/program.h>
#include <spool/backends/cuda/program/target.h>
#include <spool/ops/fft/fft_op.h>

namespace spool::internal::cuda {

bool GpuTarget::Supports(const AbstractOperation& op) const {
  if (&op.def() == &ops::kFft) return FindFftLauncher(gpu_, op) != nullptr;
  // The parts of a slope can join the loops around them.
  return (FindLauncher(op) != nullptr && &op.def() != &ops::kTimesSlope) || IsFactorisation(op.def());
}

std::vector<ValueId> GpuTarget::Fuse(Graph& graph, absl::Span<const ValueId> /*steady*/) const {
  for (const Fusion fusion : {FuseNorms, FuseNormGradients, FuseLosses, FuseAttention, FuseGelus, FuseResiduals,
                              FuseWideResults, BatchCasts}) {
    JobRewriter rewriter(gpu_, graph);
    fusion(rewriter);
    rewriter.Finish();
  }
  return {};
}

std::unique_ptr<Program> GpuTarget::Lower(Graph graph, bool /*share_memory*/) const {
  for (GraphNode& node : graph.nodes) {
    const std::optional<KernelDescription> kernel = Describe(node);
    if (!kernel.has_value()) continue;
    node.attrs = {{&attr::kFunction, fuser_.Fuse(*kernel, node.attr(attr::kFunction))}};
    node.op = &ops::kCall;
  }
  return MakeProgram(gpu_, std::move(graph));
}

}  // namespace spool::internal::cuda
