#include <spool/abstract/strided_handle.h>
#include <spool/ir/node_operation.h>
#include <spool/ir/rewriter.h>
#include <spool/ops/op_list.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {

Rewriter::Rewriter(Graph& graph) : graph_(graph), values_(graph.values.size()) {
  for (GraphNode& node : std::exchange(graph.nodes, {})) Add(std::move(node), static_cast<double>(entries_.size()));
  for (const ValueId output : graph.outputs) values_[output].is_output = true;
}

void Rewriter::Finish() {
  std::ranges::stable_sort(entries_, {}, &Entry::turn);
  for (Entry& entry : entries_) {
    if (!entry.replaced) graph_.nodes.push_back(std::move(entry));
  }
  Prune(graph_);
}

void Rewriter::Add(GraphNode node, double turn) {
  Entry& entry = entries_.emplace_back(Entry{std::move(node), turn});
  for (const ValueId input : entry.inputs) values_[input].users.push_back(&entry);
  for (const ValueId output : entry.outputs) values_[output].maker = &entry;
}

ValueId Rewriter::AddValue(const TensorSpec& spec) {
  values_.emplace_back();
  return graph_.AddValue({spec});
}

ValueId Rewriter::AddConstant(const Tensor& constant) {
  const ValueId id = AddValue(constant.spec());
  graph_.values[id].constant = constant;
  return id;
}

std::vector<Rewriter::Node> Rewriter::All(const OpDef& op) const {
  std::vector<Node> nodes;
  for (const Entry& entry : entries_) {
    if (entry.op == &op && !entry.replaced) nodes.push_back(&entry);
  }
  return nodes;
}

Rewriter::Node Rewriter::Maker(ValueId id) const { return id != kNoValue ? values_[id].maker : nullptr; }

Rewriter::Node Rewriter::MadeBy(const OpDef& op, ValueId id) const {
  return Maker(id) != nullptr && Maker(id)->op == &op ? Maker(id) : nullptr;
}

std::vector<Rewriter::Node> Rewriter::Users(ValueId id) const {
  return id != kNoValue ? std::vector<Node>(values_[id].users.begin(), values_[id].users.end()) : std::vector<Node>();
}

bool Rewriter::IsUsedOnce(ValueId id) const {
  return id != kNoValue && !values_[id].is_output && values_[id].users.size() == 1;
}

Rewriter::Node Rewriter::OnlyUser(const OpDef& op, ValueId id) const {
  return IsUsedOnce(id) && values_[id].users[0]->op == &op ? values_[id].users[0] : nullptr;
}

ValueId Rewriter::BeforeReshapes(ValueId id) const {
  while (const Node reshape = MadeBy(ops::kReshape, id)) id = reshape->inputs[0];
  return id;
}

ValueId Rewriter::BeforeOwnReshapes(ValueId id) const {
  while (IsUsedOnce(id) && MadeBy(ops::kReshape, id) != nullptr) id = Maker(id)->inputs[0];
  return IsUsedOnce(id) ? id : kNoValue;
}

ValueId Rewriter::AfterOwnReshapes(ValueId id) const {
  while (const Node reshape = OnlyUser(ops::kReshape, id)) id = reshape->outputs[0];
  return IsUsedOnce(id) ? id : kNoValue;
}

ValueId Rewriter::HalfBehind(ValueId id) const {
  const Node cast = MadeBy(ops::kCast, BeforeReshapes(id));
  return cast != nullptr && spec(id).dtype == DType::kF32 && IsHalf(spec(cast->inputs[0]).dtype) ? cast->inputs[0]
                                                                                                 : kNoValue;
}

bool Rewriter::IsZero(ValueId id) const {
  const auto* number = dyn_cast<ImmediateHandle>(graph_.values[id].constant.handle());
  return number != nullptr && number->number().ToDouble() == 0 && !std::signbit(number->number().ToDouble());
}

std::pair<Rewriter::Node, ValueId> Rewriter::ResidualOf(ValueId id) const {
  const Node add = OnlyUser(ops::kAdd, id);
  if (add == nullptr || spec(add->inputs[0]) != spec(add->inputs[1])) return {nullptr, kNoValue};
  return {add, add->inputs[add->inputs[0] == id ? 1 : 0]};
}

Rewriter::Masking Rewriter::MaskingOf(ValueId id) const {
  const auto is_whole = [&](ValueId other) { return spec(other) == spec(id); };
  const Node where = MadeBy(ops::kWhere, id);
  const Node mask = where != nullptr ? MadeBy(ops::kNotEqual, where->inputs[0]) : nullptr;
  if (mask == nullptr || !is_whole(mask->inputs[0]) || !IsZero(mask->inputs[1]) || !is_whole(where->inputs[1]) ||
      !IsZero(where->inputs[2])) {
    return {};
  }
  const Node add = MadeBy(ops::kAdd, where->inputs[1]);
  if (add == nullptr || !IsUsedOnce(where->inputs[1]) || !std::ranges::all_of(add->inputs, is_whole))
    return {where, mask->inputs[0], where->inputs[1]};
  return {where, mask->inputs[0], add->inputs[0], add->inputs[1]};
}

// Moves what the inputs need to just before `turn`.
bool Rewriter::BringForward(const std::vector<ValueId>& inputs, absl::Span<const Node> old, double turn) {
  constexpr size_t kFewNodes = 64;
  std::vector<Entry*> needed;
  for (std::vector<ValueId> wanted = inputs; !wanted.empty();) {
    Entry* const maker = values_[wanted.back()].maker;
    wanted.pop_back();
    if (maker == nullptr || maker->turn < turn || std::ranges::count(needed, maker) > 0) continue;
    if (maker->has_effects() || std::ranges::count(old, maker) > 0 || needed.size() == kFewNodes) return false;
    needed.push_back(maker);
    wanted.insert(wanted.end(), maker->inputs.begin(), maker->inputs.end());
  }
  double latest = turn - 1;
  for (const Entry* entry : needed) {
    for (const ValueId input : entry->inputs) {
      if (Maker(input) != nullptr && TurnOf(Maker(input)) < turn) latest = std::max(latest, TurnOf(Maker(input)));
    }
  }
  std::ranges::sort(needed, {}, &Entry::turn);
  for (size_t i = 0; i < needed.size(); ++i)
    needed[i]->turn = std::lerp(latest, turn, static_cast<double>(i + 1) / (kFewNodes + 1));
  return true;
}

bool Rewriter::Replace(absl::Span<const Node> old, GraphNode node) {
  const Node first = std::ranges::min(old, {}, TurnOf);
  const Node last = std::ranges::max(old, {}, TurnOf);
  const auto is_ready = [&](ValueId id) {
    return Maker(id) == nullptr || (TurnOf(Maker(id)) < TurnOf(last) && std::ranges::count(old, Maker(id)) == 0);
  };
  const auto can_wait = [&](ValueId id) {
    return std::ranges::all_of(
        values_[id].users, [&](Node user) { return TurnOf(user) > TurnOf(last) || std::ranges::count(old, user) > 0; });
  };
  const bool late = std::ranges::all_of(node.inputs, is_ready) && std::ranges::all_of(node.outputs, can_wait);
  if (!late && !BringForward(node.inputs, old, TurnOf(first))) return false;
  for (const Node gone : old) {
    Entry* const entry = values_[gone->outputs[0]].maker;
    entry->replaced = true;
    for (const ValueId input : entry->inputs) std::erase(values_[input].users, entry);
  }
  AddLike(first, std::move(node), TurnOf(late ? last : first));
  return true;
}

// Nodes with equal turns keep the order in which they were added.
void Rewriter::InsertBefore(Node next, GraphNode node) {
  AddLike(next, std::move(node), std::nextafter(TurnOf(next), -1));
}

void Rewriter::AddLike(Node like, GraphNode node, double turn) {
  node.origin = like->origin;
  if (node.origin.function == nullptr) node.origin.function = like->op->name;
  Add(std::move(node), turn);
}

}  // namespace spool::internal
