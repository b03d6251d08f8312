#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/graph/fused_lowering.h>
#include <spool/graph/node_operation.h>

#include <algorithm>

namespace spool::internal {

bool FusesElementwise(const Graph& graph, const GraphNode& node) {
  return IsBuiltInElementwise(*node.op) && !IsHalf(graph.values[node.inputs.back()].spec.dtype);
}

bool FusesAsReduction(const GraphNode& node) {
  return node.op == &ops::kSum || node.op == &ops::kMean || node.op == &ops::kMax || node.op == &ops::kMin;
}

std::optional<FusedLoop> LowerLoop(const Graph& body) {
  if (body.nodes.size() < 2) return std::nullopt;
  const bool reduces = FusesAsReduction(body.nodes.back());
  if (reduces && body.outputs != body.nodes.back().outputs) return std::nullopt;
  const std::vector<ValueId>& outputs = reduces ? body.nodes.back().inputs : body.outputs;

  constexpr int32_t kNoSlot = -1;
  FusedLoop loop{.shape = body.values[body.nodes[0].outputs[0]].spec.shape,
                 .num_inputs = static_cast<int>(body.inputs.size())};
  std::vector<int32_t> slots(body.values.size(), kNoSlot);
  for (const ValueId input : body.inputs) slots[input] = loop.num_slots++;
  for (const ValueId output : outputs) {
    if (slots[output] != kNoSlot || body.values[output].constant.defined()) return std::nullopt;
    slots[output] = loop.num_slots++;
    loop.outputs.push_back(body.values[output].spec.dtype);
  }
  const int32_t first_register = loop.num_slots;

  std::vector<int> uses = CountUses(body);
  std::vector<int32_t> free_registers;
  for (const GraphNode& node : absl::MakeConstSpan(body.nodes).first(body.nodes.size() - (reduces ? 1 : 0))) {
    const ValueId result = node.outputs[0];
    if (!FusesElementwise(body, node) || body.values[result].spec.shape != loop.shape) return std::nullopt;
    // The result takes its register before the operands give up theirs: its elements may be wider than theirs.
    if (slots[result] == kNoSlot) {
      if (free_registers.empty()) free_registers.push_back(loop.num_slots++);
      slots[result] = free_registers.back();
      free_registers.pop_back();
    }
    FusedLoop::Instruction& instruction = loop.code.emplace_back();
    instruction = {
        .op = node.op, .dtype = body.values[node.inputs.back()].spec.dtype, .result = slots[result], .operands = {}};
    loop.element_bytes = std::max(loop.element_bytes, SizeOf(instruction.dtype));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int32_t slot = instruction.operands[i] = slots[node.inputs[i]];
      if (slot == kNoSlot) return std::nullopt;
      if (--uses[node.inputs[i]] == 0 && slot >= first_register) free_registers.push_back(slot);
    }
  }
  return loop;
}

}  // namespace spool::internal
