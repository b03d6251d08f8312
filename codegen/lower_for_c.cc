#include <spool/codegen/lower_for_c.h>
#include <spool/graph/passes.h>
#include <spool/graph/trace/tracer.h>

namespace spool::internal {

absl::StatusOr<Graph> LowerForC(const Graph& graph) {
  PublicCall call("ExportC");
  Graph lowered = TraceAgain(call, graph, [](const AbstractOperation& op) {
    return CanWriteAsC(op.def()) || ScalarFunction::In(op.attrs()) != nullptr;
  });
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
