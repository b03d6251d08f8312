#include <spool/ir/scalar/scalar_builder.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {

ScalarBuilder::ScalarBuilder(absl::Span<const DType> inputs) : graph_{static_cast<int>(inputs.size())} {
  graph_.nodes.push_back(ScalarNode::Constant(0));
  for (const DType dtype : inputs) graph_.nodes.push_back({kScalarInput, dtype});
}

std::optional<double> ScalarBuilder::ConstantAt(ScalarId id) const {
  const ScalarNode& node = graph_.nodes[id];
  return node.op == kScalarConstant ? std::optional(node.constant()) : std::nullopt;
}

ScalarId ScalarBuilder::Negated(ScalarId id) const {
  return graph_.nodes[id].op == ops::kNegId ? graph_.nodes[id].operands[0] : kScalarZero;
}

ScalarId& ScalarBuilder::SlotFor(const ScalarNode& node) {
  uint64_t hash = node.op;
  for (const ScalarId operand : node.operands) hash = (hash ^ static_cast<uint32_t>(operand)) * 0x9E3779B97F4A7C15;
  for (size_t place = hash >> 32;; ++place) {
    ScalarId& slot = slots_[place & (slots_.size() - 1)];
    if (slot < 0 || graph_.nodes[slot] == node) return slot;
  }
}

ScalarId ScalarBuilder::Merged(const ScalarNode& node) {
  if (2 * graph_.nodes.size() >= slots_.size()) {
    slots_.assign(std::bit_ceil(4 * graph_.nodes.size() + 64), -1);
    for (ScalarId id = 0; id < graph_.size(); ++id) {
      if (graph_.nodes[id].op != kScalarInput) SlotFor(graph_.nodes[id]) = id;
    }
  }
  ScalarId& slot = SlotFor(node);
  if (slot < 0) {
    slot = graph_.size();
    graph_.nodes.push_back(node);
  }
  return slot;
}

ScalarId ScalarBuilder::Apply(ScalarOp op, DType dtype, ScalarId a, ScalarId b, ScalarId c) {
  using enum ops::PrimitiveId;
  const std::optional<double> first = ConstantAt(a);
  const std::optional<double> second = ConstantAt(b);
  const std::optional<double> third = ConstantAt(c);
  if (first && second && third) return Constant(ScalarArithmetic::Apply(op, dtype, *first, *second, *third));
  switch (op) {
    case kAddId:
    case kSubId: return Sum(op, dtype, a, b);
    case kMulId:
    case kChainProductId:
    case kDivId: return Product(op, dtype, a, b);
    case kSquareId: return Product(kMulId, dtype, a, a);
    case kReciprocalId: return Product(kDivId, dtype, Constant(1), a);
    case kNegId:
      if (Negated(a) != kScalarZero) return Negated(a);
      break;
    case kPowId:
      if (second == 1) return a;
      if (second == 2) return Product(kMulId, dtype, a, a);
      break;
    case kNotEqualId:
      if (second == 0 && IsPredicate(graph_.nodes[a].op)) return a;
      break;
    case kWhereId:
      if (first || b == c) return first == 0 ? c : b;
      break;
    default: break;
  }
  return Merged({op, dtype, {a, b, c}});
}

ScalarId ScalarBuilder::Sum(ScalarOp op, DType dtype, ScalarId a, ScalarId b) {
  const bool adds = op == ops::kAddId;
  if (ConstantAt(b) == 0) return a;
  if (adds && ConstantAt(a) == 0) return b;
  if (Negated(b) != kScalarZero) return Sum(adds ? ops::kSubId : ops::kAddId, dtype, a, Negated(b));
  if (adds && Negated(a) != kScalarZero) return Sum(ops::kSubId, dtype, b, Negated(a));
  return Merged({op, dtype, {adds ? std::min(a, b) : a, adds ? std::max(a, b) : b}});
}

ScalarId ScalarBuilder::Product(ScalarOp op, DType dtype, ScalarId a, ScalarId b) {
  using enum ops::PrimitiveId;
  // A constant goes last.
  if (op != kDivId && (ConstantAt(a) || (!ConstantAt(b) && b < a))) std::swap(a, b);
  const std::optional<double> factor = ConstantAt(b);
  if (op == kChainProductId) {
    if (factor == 0) return kScalarZero;
    if (factor && std::isfinite(*factor)) return Product(kMulId, dtype, a, b);
    if (IsPredicate(graph_.nodes[a].op)) return Apply(kWhereId, dtype, a, b, kScalarZero);
    if (IsPredicate(graph_.nodes[b].op)) return Apply(kWhereId, dtype, b, a, kScalarZero);
  }
  if (factor == 1) return a;
  if (factor.value_or(0) < 0) return Apply(kNegId, dtype, Product(op, dtype, a, Constant(-*factor)));
  if (Negated(a) != kScalarZero) return Apply(kNegId, dtype, Product(op, dtype, Negated(a), b));
  if (Negated(b) != kScalarZero) return Apply(kNegId, dtype, Product(op, dtype, a, Negated(b)));
  return Merged({op, dtype, {a, b}});
}

ScalarId ScalarBuilder::AddProduct(ScalarId sum, ScalarId a, ScalarId b) {
  constexpr DType kF64 = DType::kF64;
  const ScalarId product = Apply(ops::kChainProductId, kF64, a, b);
  if (Negated(sum) == kScalarZero || Negated(product) == kScalarZero) return Apply(ops::kAddId, kF64, sum, product);
  return Apply(ops::kNegId, kF64, Apply(ops::kAddId, kF64, Negated(sum), Negated(product)));
}

ScalarGraph ScalarBuilder::Finish(absl::Span<const ScalarId> outputs) const {
  const ScalarId first = ScalarGraph::Input(graph_.num_inputs);
  // Until a node is copied, this only says whether it is needed.
  std::vector<ScalarId> renamed(graph_.nodes.size());
  for (const ScalarId output : outputs) renamed[output] = 1;
  for (ScalarId id = graph_.size() - 1; id >= first; --id) {
    for (const ScalarId operand : graph_.nodes[id].inputs()) renamed[operand] |= renamed[id];
  }
  ScalarGraph pruned{graph_.num_inputs};
  for (const bool leaves : {true, false}) {
    for (ScalarId id = 0; id < graph_.size(); ++id) {
      ScalarNode node = graph_.nodes[id];
      if (node.inputs().empty() != leaves || (id >= first && renamed[id] == 0)) continue;
      for (int i = 0; i < ArityOf(node.op); ++i) node.operands[i] = renamed[node.operands[i]];
      renamed[id] = pruned.size();
      pruned.nodes.push_back(node);
    }
  }
  for (const ScalarId output : outputs) pruned.outputs.push_back(renamed[output]);
  return pruned;
}

}  // namespace spool::internal
