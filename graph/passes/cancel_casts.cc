// Removes round trips that change no bit: through f32, which mixed precision writes, and through complex dtypes.
#include <spool/graph/passes.h>
#include <spool/ops/op_list.h>

#include <numeric>

namespace spool::internal {

void CancelCasts(Graph& graph) {
  std::vector<ValueId> replacement(graph.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  // For an f32 value: the half that it is a cast of, or the two that it is the sum of.
  std::vector<std::vector<ValueId>> halves(graph.values.size());
  // For a complex value: the pairs that it is a view of.
  std::vector<ValueId> pairs(graph.values.size(), kNoValue);
  const auto dtype_of = [&](ValueId id) { return graph.values[id].spec.dtype; };

  for (GraphNode& node : std::exchange(graph.nodes, {})) {
    for (ValueId& input : node.inputs) input = replacement[input];
    const ValueId result = node.outputs[0];
    if (node.op == &ops::kViewAsComplex) {
      pairs[result] = node.inputs[0];
    } else if (node.op == &ops::kViewAsReal && pairs[node.inputs[0]] != kNoValue) {
      replacement[result] = pairs[node.inputs[0]];
      continue;
    } else if (node.op == &ops::kAdd) {
      const auto& a = halves[node.inputs[0]];
      const auto& b = halves[node.inputs[1]];
      if (a.size() == 1 && b.size() == 1 && dtype_of(a[0]) == dtype_of(b[0])) {
        halves[result].emplace_back(a[0]);
        halves[result].emplace_back(b[0]);
      }
    } else if (node.op == &ops::kCast) {
      const auto& from = halves[node.inputs[0]];
      if (IsHalf(dtype_of(node.inputs[0])) && dtype_of(result) == DType::kF32) {
        halves[result].emplace_back(node.inputs[0]);
      } else if (from.size() == 1 && dtype_of(from[0]) == dtype_of(result)) {
        replacement[result] = from[0];
        continue;
      } else if (from.size() == 2 && dtype_of(from[0]) == dtype_of(result)) {
        node = {&ops::kAdd, {from[0], from[1]}, {result}, {}, node.origin};
      }
    }
    graph.nodes.push_back(std::move(node));
  }
  for (ValueId& output : graph.outputs) output = replacement[output];
}

}  // namespace spool::internal
