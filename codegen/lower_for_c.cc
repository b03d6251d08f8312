#include <spool/codegen/lower_for_c.h>
#include <spool/graph/passes.h>
#include <spool/graph/trace/tracer.h>
#include <spool/ir/target.h>

namespace spool::internal {
namespace {

// Only the tracer uses it, to learn what to decompose.
class CTarget final : public Target {
 public:
  bool Supports(const AbstractOperation& op) const override {
    return CanWriteAsC(op.def()) || ScalarFunction::In(op.attrs()) != nullptr;
  }
  std::vector<ValueId> Fuse(Graph&, absl::Span<const ValueId>) const override { return {}; }
  std::unique_ptr<Program> Lower(Graph, bool) const override { return nullptr; }
};

}  // namespace

absl::StatusOr<Graph> LowerForC(const Graph& graph) {
  static constexpr CTarget kTarget;
  PublicCall call("ExportC");
  Graph lowered = TraceAgain(call, graph, kTarget);
  if (call.failed()) return call.error().status();
  SPOOL_RETURN_IF_ERROR(
      RunPasses(lowered, Device::Cpu(), {.plugins = false, .fuse_epilogues = false, .fuse_elementwise = false}));
  for (GraphNode& node : lowered.nodes) {
    for (Attribute& attribute : node.attrs) {
      const InterpretedFunction* held = TracedFunctionIn(attribute.value);
      if (held == nullptr) continue;
      absl::StatusOr<Graph> inner = LowerForC(held->graph());
      SPOOL_RETURN_IF_ERROR(inner.status());
      attribute.value = Interpreted(held->name(), *std::move(inner));
    }
  }
  return lowered;
}

void ForEachScalarFunction(const Graph& graph, absl::FunctionRef<void(const ScalarFunction&)> visit) {
  for (const GraphNode& node : graph.nodes) {
    if (const ScalarFunction* function = ScalarFunction::In(Attrs(node.attrs))) visit(*function);
    for (const Attribute& attribute : node.attrs) {
      if (const InterpretedFunction* held = TracedFunctionIn(attribute.value))
        ForEachScalarFunction(held->graph(), visit);
    }
  }
}

}  // namespace spool::internal
