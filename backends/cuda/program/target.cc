#include <spool/abstract/error.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/cuda/program/recording.h>
#include <spool/backends/cuda/program/target.h>
#include <spool/ir/interpreted_function.h>

namespace spool::internal::cuda {
namespace {

class GpuProgram final : public Program {
 public:
  explicit GpuProgram(FunctionPtr function) : function_(std::move(function)) {}

  Tensor Run(AbstractContext&, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    function_->CallTaking(inputs, outputs);
    return !outputs.empty() && CarriesError(outputs[0]) ? outputs[0] : Tensor();
  }

 private:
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
  return std::make_unique<GpuProgram>(function->uses_resources() ? function : Recorded(gpu_, function));
}

}  // namespace spool::internal::cuda
