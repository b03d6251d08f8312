#include <spool/backends/cpu/fusions/fusions.h>
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/kernel_description.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/attributes.h>

namespace spool::internal {
namespace {

bool ArePaired(const OpDef* function, const OpDef* slope) {
#define SPOOL_IS_THIS_PAIR(First, Second) (function == &ops::k##First && slope == &ops::k##Second) ||
  return SPOOL_PAIRED_OPS(SPOOL_IS_THIS_PAIR) false;
#undef SPOOL_IS_THIS_PAIR
}

// One loop for both nodes, which have one input.
GraphNode LoopOfPair(const TensorSpec& spec, const GraphNode& function, const GraphNode& slope) {
  Graph body;
  const ValueId x = body.AddInput(spec, "");
  for (const GraphNode* node : {&function, &slope}) {
    body.outputs.push_back(body.AddValue({spec}));
    body.nodes.push_back({node->op, {x}, {body.outputs.back()}, {}, node->origin});
  }
  return {&ops::kFusedLoop,
          function.inputs,
          {function.outputs[0], slope.outputs[0]},
          {{&attr::kFunction, Interpreted("loop", std::move(body))}},
          function.origin};
}

}  // namespace

void PairSlopes(Graph& graph) {
  const std::vector<int> uses = CountUses(graph);
  // By value: the first node that reads it, and whether a map makes it.
  std::vector<GraphNode*> first_readers(graph.values.size());
  std::vector<bool> mapped(graph.values.size());
  for (GraphNode& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (first_readers[input] == nullptr) first_readers[input] = &node;
    }
    mapped[node.outputs[0]] = IsMap(graph, node);
  }
  for (GraphNode& slope : graph.nodes) {
    if (slope.inputs.size() != 1) continue;
    const ValueId x = slope.inputs[0];
    GraphNode& function = *first_readers[x];
    const TensorSpec& spec = graph.values[x].spec;
    if (uses[x] != 2 || !ArePaired(function.op, slope.op) || !IsNativeFloat(spec.dtype)) continue;
    // Beside other maps, the function had better share their loop.
    const GraphNode* next = first_readers[function.outputs[0]];
    if (mapped[x] || next == nullptr || next->op == nullptr || IsMap(graph, *next) || IsReduction(*next)) continue;
    function = LoopOfPair(spec, function, slope);
    slope.op = nullptr;
  }
  std::erase_if(graph.nodes, [](const GraphNode& node) { return node.op == nullptr; });
}

}  // namespace spool::internal
