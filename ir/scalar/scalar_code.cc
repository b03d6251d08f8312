#include <spool/ir/scalar/scalar_code.h>

#include <algorithm>

namespace spool::internal {
namespace {

// Whether a NaN in an operand either makes the result NaN, or has no bearing on it.
bool PassesNanOn(ScalarOp op, int operand) {
  using enum ops::PrimitiveId;
  return op == kAddId || op == kSubId || op == kMulId || op == kDivId || op == kNegId || op == kChainProductId ||
         op == kCastId || (op == kWhereId && operand > 0);
}

}  // namespace

ScalarId CountLeaves(const ScalarGraph& graph) {
  ScalarId count = 0;
  while (count < graph.size() && graph.nodes[count].inputs().empty()) ++count;
  return count;
}

RelaxedProducts::RelaxedProducts(const ScalarGraph& graph) : plain(graph.size(), true) {
  for (ScalarId id = graph.size() - 1; id >= 0; --id) {
    const ScalarNode& node = graph.nodes[id];
    for (int i = 0; i < ArityOf(node.op); ++i) {
      if (!plain[id] || !PassesNanOn(node.op, i)) plain[node.operands[i]] = false;
    }
    if (node.op != ops::kChainProductId) plain[id] = false;
  }
  std::vector<bool> doubtful = plain;
  for (ScalarId id = 0; id < graph.size(); ++id) {
    for (const ScalarId operand : graph.nodes[id].inputs()) {
      if (doubtful[operand]) doubtful[id] = true;
    }
  }
  for (const ScalarId output : graph.outputs) {
    if (doubtful[output]) suspect.push_back(output);
    doubtful[output] = false;
  }
}

std::vector<ScalarId> AssignRegisters(const ScalarGraph& graph, absl::Span<const ScalarInstruction> instructions) {
  const ScalarId leaves = CountLeaves(graph);
  std::vector<ScalarId> uses(graph.size());
  for (const ScalarInstruction& instruction : instructions) {
    for (const ScalarId operand : instruction.operands) ++uses[operand];
  }
  for (const ScalarId output : graph.outputs) ++uses[output];

  std::vector<ScalarId> registers(graph.size());
  for (ScalarId id = 0; id < leaves; ++id) registers[id] = id;
  std::vector<ScalarId> spare;
  ScalarId count = leaves;
  for (const ScalarInstruction& instruction : instructions) {
    for (const ScalarId operand : instruction.operands) {
      --uses[operand];
      if (uses[operand] == 0 && operand >= leaves) spare.push_back(registers[operand]);
    }
    if (spare.empty()) spare.push_back(count++);
    registers[instruction.result] = spare.back();
    spare.pop_back();
  }
  return registers;
}

}  // namespace spool::internal
