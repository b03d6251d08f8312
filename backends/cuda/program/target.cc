#include <spool/abstract/error.h>
#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/cuda/program/recording.h>
#include <spool/backends/cuda/program/target.h>
#include <spool/ir/interpreted_function.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

class GpuProgram final : public Program {
 public:
  GpuProgram(Gpu& gpu, FunctionPtr function) : gpu_(gpu), function_(std::move(function)) {}

  Tensor Run(AbstractContext&, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    function_->CallTaking(inputs, outputs);
    if (const auto* failed = std::ranges::find_if(outputs, CarriesError); failed != outputs.end()) return *failed;
    // A check that fails later fails the whole call, as it does on the CPU.
    Job job(gpu_);
    for (const Tensor& output : outputs) {
      if (Tensor error = job.DependOn(output); error.defined()) return error;
    }
    if (!job.ok()) return ErrorTensor(Prefixed("Compile", job.status()));
    for (Tensor& output : outputs) output = job.WithPendingChecks(output);
    return {};
  }

 private:
  Gpu& gpu_;
  FunctionPtr function_;
};

}  // namespace

bool GpuTarget::Supports(const AbstractOperation& op) const {
  return FindLauncher(op) != nullptr || IsFactorisation(op.def());
}

std::unique_ptr<Program> GpuTarget::Lower(Graph graph, bool /*share_memory*/) const {
  for (GraphNode& node : graph.nodes) {
    const std::optional<KernelDescription> kernel = Describe(node);
    if (!kernel.has_value()) continue;
    node.attrs = {{&attr::kFunction, fuser_.Fuse(*kernel, node.attr(attr::kFunction))}};
    node.op = &ops::kCall;
  }
  const auto function = std::make_shared<const InterpretedFunction>("Compile", std::move(graph));
  // A recording cannot hold the part that the host plays in a collective.
  return std::make_unique<GpuProgram>(gpu_, function->uses_resources() ? function : Recorded(gpu_, function));
}

}  // namespace spool::internal::cuda
