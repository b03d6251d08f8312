#include <spool/abstract/cancellation.h>
#include <spool/abstract/op_call.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/graph_ops.h>
#include <spool/graph/program.h>
#include <spool/graph/trace/tracer.h>
#include <spool/ops/op_list.h>

namespace spool::internal {
namespace {

bool IsControlFlow(const OpDef& op) { return &op == &ops::kCond || &op == &ops::kScan || &op == &ops::kWhile; }

// Every device runs the built-in ops that the CPU has kernels for.
bool IsPrimitive(const OpDef& op) {
  return FindCpuKernel(op) != nullptr || op.view != nullptr || op.op_class == OpClass::kState ||
         op.op_class == OpClass::kCollective || IsControlFlow(op);
}

// A GPU does better to fuse the parts of an LSTM.
bool IsPrimitiveOnGpu(const OpDef& op) { return IsPrimitive(op) && &op != &ops::kLstm && &op != &ops::kLstmGrad; }

}  // namespace

std::unique_ptr<Program> Program::Build(PublicCall& call, DeviceContext& device, const Graph& graph,
                                        const PassOptions& options) {
  const bool on_cpu = isa<CpuContext>(&device);
  PassOptions passes = options;
  // Elsewhere, a bias and an activation do better in the chain that follows.
  passes.fuse_epilogues &= on_cpu;

  // Tracing it again decomposes the ops that have no kernel, and puts the writes last in a graph that was edited.
  const auto replay = [&](absl::Span<Tensor> inputs) {
    TensorList outputs(graph.outputs.size());
    call.Allow(Replay(graph, inputs, absl::MakeSpan(outputs)));
    return outputs;
  };
  Graph lowered =
      TraceFlat(call, replay, SpecsOf(graph, graph.inputs), {.keeps = on_cpu ? IsPrimitive : IsPrimitiveOnGpu});
  if (call.failed()) return nullptr;
  if (const absl::Status status = RunPasses(lowered, device.device(), passes); !status.ok()) {
    call.Fail(status);
    return nullptr;
  }
  for (GraphNode& node : lowered.nodes) {
    for (Attribute& attribute : node.attrs) {
      const GraphFunction* held = GraphFunctionIn(attribute.value);
      if (held != nullptr && IsControlFlow(*node.op)) {
        attribute.value = std::make_shared<const GraphFunction>(held->name(), held->graph(), options);
      }
    }
  }
  return on_cpu ? MakeCpuProgram(std::move(lowered), options.plan_memory)
                : MakeRecordedProgram(device, std::move(lowered));
}

Program::Program(Graph optimized) : graph_(std::move(optimized)) {
  for (const GraphNode& node : graph_.nodes) {
    if (!node.writes_variables()) continue;
    writes_.push_back(&node);
    written_.insert(written_.end(), node.inputs.begin(), node.inputs.end());
  }
}

Tensor Program::Write(absl::Span<const Tensor> values) const {
  if (CancellationRequested()) return PublicCall("Compile").Fail(WasCancelled());
  for (const GraphNode* write : writes_) {
    const OriginScope named(write->origin);
    Tensor done = OpCall(*write->op).AddAll(values.first(write->inputs.size())).SetAll(Attrs(write->attrs)).Run();
    if (CarriesError(done)) return done;
    values.remove_prefix(write->inputs.size());
  }
  return {};
}

}  // namespace spool::internal
