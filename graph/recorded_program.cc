// Runs a graph on a device other than the CPU: reads its variables, calls the rest as one function that the device may
// record, and writes its variables.
#include <spool/abstract/op_call.h>
#include <spool/abstract/variable.h>
#include <spool/backends/device/elementwise_chain.h>
#include <spool/graph/fused_lowering.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/graph_ops.h>
#include <spool/graph/program.h>
#include <spool/ir/node_operation.h>

#include <algorithm>

namespace spool::internal {
namespace {

ElementwiseChain ChainOf(const Graph& body) {
  ElementwiseChain chain{.shape = body.values[body.nodes[0].outputs[0]].spec.shape,
                         .num_inputs = static_cast<int>(body.inputs.size())};
  std::vector<int> numbers(body.values.size());
  const auto number = [&](ValueId id) {
    numbers[id] = static_cast<int>(chain.dtypes.size());
    chain.dtypes.push_back(body.values[id].spec.dtype);
  };
  std::ranges::for_each(body.inputs, number);
  for (const GraphNode& node : body.nodes) {
    ElementwiseChain::Link& link = chain.links.emplace_back(ElementwiseChain::Link{node.op, {}});
    for (const ValueId input : node.inputs) link.operands.push_back(numbers[input]);
    number(node.outputs[0]);
  }
  for (const ValueId output : body.outputs) chain.outputs.push_back(numbers[output]);
  return chain;
}

// Appends a fused loop as a call of the device's kernel for it, and then its reduction if it has one.
void AppendFused(DeviceContext& device, GraphNode loop, Graph& graph) {
  Graph body = cast<GraphFunction>(loop.attr(attr::kFunction).get())->graph();
  if (!LowerLoop(body).has_value()) return graph.nodes.push_back(std::move(loop));
  std::optional<GraphNode> reduction;
  if (FusesAsReduction(body.nodes.back())) {
    reduction = std::move(body.nodes.back());
    body.nodes.pop_back();
    body.outputs = reduction->inputs;
    reduction->inputs = {graph.AddValue({body.values[body.outputs[0]].spec})};
    reduction->outputs = std::exchange(loop.outputs, reduction->inputs);
  }
  const ElementwiseChain chain = ChainOf(body);
  loop.op = &ops::kCall;
  loop.attrs = {{&attr::kFunction, device.Fuse(chain, Interpreted("loop", std::move(body)))}};
  graph.nodes.push_back(std::move(loop));
  if (reduction.has_value()) graph.nodes.push_back(*std::move(reduction));
}

class RecordedProgram final : public Program {
 public:
  RecordedProgram(DeviceContext& device, Graph optimized) : Program(std::move(optimized)) {
    Graph pure{.values = graph().values, .nodes = {}, .inputs = graph().inputs, .outputs = graph().outputs};
    for (const GraphNode& node : graph().nodes) {
      if (node.op == &ops::kReadVariable) {
        cells_.push_back(graph().values[node.inputs[0]].constant);
        pure.inputs.push_back(node.outputs[0]);
      } else if (node.op == &ops::kFusedLoop) {
        AppendFused(device, node, pure);
      } else if (!node.writes_variables()) {
        pure.nodes.push_back(node);
      }
    }
    for (const ValueId id : written()) {
      if (!graph().values[id].constant.defined()) pure.outputs.push_back(id);
    }
    const auto function = std::make_shared<GraphFunction>("Compile", std::move(pure), std::nullopt);
    // A recording cannot hold the part that the host plays in a collective.
    function_ = function->uses_resources() ? function : device.Record(function);
  }

  void Run(DeviceContext&, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override {
    TensorList arguments(inputs.begin(), inputs.end());
    for (const Tensor& cell : cells_) arguments.push_back(OpCall(ops::kReadVariable, cell).Run());
    TensorList results(function_->num_outputs());
    function_->Call(arguments, absl::MakeSpan(results));
    // The variables' old values must be let go before an update can write over them.
    arguments.clear();

    auto next = results.begin();
    for (Tensor& output : outputs) output = *next++;
    TensorList values;
    for (const ValueId id : written()) {
      values.push_back(graph().values[id].constant.defined() ? graph().values[id].constant : std::move(*next++));
    }
    if (const Tensor failure = Write(values); failure.defined()) std::ranges::fill(outputs, failure);
  }

 private:
  std::vector<Tensor> cells_;
  FunctionPtr function_;
};

}  // namespace

std::unique_ptr<Program> MakeRecordedProgram(DeviceContext& device, Graph optimized) {
  return std::make_unique<RecordedProgram>(device, std::move(optimized));
}

}  // namespace spool::internal
