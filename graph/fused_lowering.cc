#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/graph/fused_lowering.h>
#include <spool/ir/node_operation.h>

#include <algorithm>
#include <map>

namespace spool::internal {
namespace {

using Variant = FusedLoop::Variant;

constexpr int32_t kNoSlot = -1;

#define SPOOL_PAIR(First, Second) {&ops::k##First, &ops::k##Second},
constexpr std::pair<const OpDef*, const OpDef*> kPairs[] = {SPOOL_PAIRED_OPS(SPOOL_PAIR)};
#undef SPOOL_PAIR

#define SPOOL_ADDRESS(Name) &ops::k##Name,
constexpr const OpDef* kSummed[] = {SPOOL_SUMMED_OPS(SPOOL_ADDRESS)};
constexpr const OpDef* kLoneActivations[] = {SPOOL_LONE_ACTIVATIONS(SPOOL_ADDRESS)};
#undef SPOOL_ADDRESS

// An instruction in terms of values. It stands for one node, or for several that have a loop in common.
struct Draft {
  const OpDef* op;
  Variant variant;
  std::vector<ValueId> operands;
  ValueId result;
  ValueId second_result = kNoValue;
  FusedLoop::Argument argument = {};
};

// A pair runs where the earlier of the two did.
void JoinPairs(std::vector<Draft>& drafts) {
  std::map<std::pair<const OpDef*, ValueId>, Draft*> waiting_for;
  for (Draft& draft : drafts) {
    const auto* pair =
        std::ranges::find_if(kPairs, [&](const auto& ops) { return draft.op == ops.first || draft.op == ops.second; });
    if (pair == std::end(kPairs)) continue;
    const bool is_first = draft.op == pair->first;
    if (const auto waiting = waiting_for.extract({draft.op, draft.operands[0]})) {
      Draft& both = *waiting.mapped();
      both = {pair->first, Variant::kPaired, draft.operands, is_first ? draft.result : both.result,
              is_first ? both.result : draft.result};
      draft.op = nullptr;
    } else {
      waiting_for[{is_first ? pair->second : pair->first, draft.operands[0]}] = &draft;
    }
  }
}

// A sum takes in the op that makes one of its terms, if nothing else uses that term.
void JoinSums(const Graph& body, std::vector<Draft>& drafts) {
  const std::vector<int> uses = CountUses(body);
  std::vector<Draft*> terms(body.values.size());
  for (Draft& draft : drafts) {
    for (int side = 0; side < 2 && draft.op == &ops::kAdd && draft.variant == Variant::kAlone; ++side) {
      Draft* term = terms[draft.operands[side]];
      if (term == nullptr) continue;
      draft = {std::exchange(term->op, nullptr),
               Variant::kSummed,
               {term->operands[0], term->operands[1], draft.operands[1 - side]},
               draft.result};
    }
    const bool summable = draft.variant == Variant::kAlone && std::ranges::count(kSummed, draft.op) > 0;
    if (summable && uses[draft.result] == 1 && IsFloating(body.values[draft.result].spec.dtype))
      terms[draft.result] = &draft;
  }
}

// An activation takes in the product, sum and negation that make its argument, if nothing else uses them.
void JoinArguments(const Graph& body, std::vector<Draft>& drafts) {
  const std::vector<int> uses = CountUses(body);
  std::vector<Draft*> makers(body.values.size());
  for (Draft& draft : drafts) {
    if (draft.op == nullptr) continue;
    makers[draft.result] = &draft;
    const bool paired = draft.variant == Variant::kPaired;
    if (!paired && std::ranges::count(kLoneActivations, draft.op) == 0) continue;
    const auto take = [&](const OpDef& op, Variant variant) {
      Draft* maker = makers[draft.operands[0]];
      if (maker == nullptr || maker->op != &op || maker->variant != variant) return false;
      if (uses[maker->result] != (paired && !draft.argument.negated ? 2 : 1)) return false;
      draft.operands = maker->operands;
      maker->op = nullptr;
      if (!paired) draft.variant = Variant::kActivation;
      return true;
    };
    draft.argument.negated = take(ops::kNeg, Variant::kAlone);
    if (take(ops::kMul, Variant::kSummed)) {
      draft.argument.scaled = draft.argument.shifted = true;
    } else if (take(ops::kMul, Variant::kAlone)) {
      draft.argument.scaled = true;
    } else if (take(ops::kAdd, Variant::kAlone)) {
      draft.argument.shifted = true;
      draft.operands.push_back(draft.operands[1]);
    }
  }
}

// Gives each value a slot as the instructions are added, and uses a register again once its value is dead.
class Assembler {
 public:
  Assembler(const Graph& body, FusedLoop& loop)
      : body_(body), loop_(loop), slots_(body.values.size(), kNoSlot), uses_(body.values.size()) {}

  bool Run(const std::vector<Draft>& drafts, const std::vector<ValueId>& outputs) {
    for (const ValueId input : body_.inputs) slots_[input] = loop_.num_slots++;
    for (const ValueId output : outputs) {
      if (slots_[output] != kNoSlot || body_.values[output].constant.defined()) return false;
      slots_[output] = loop_.num_slots++;
      loop_.outputs.push_back(body_.values[output].spec.dtype);
    }
    first_register_ = loop_.num_slots;
    for (const Draft& draft : drafts) {
      for (const ValueId operand : draft.operands) ++uses_[operand];
    }
    return std::ranges::all_of(drafts, [this](const Draft& draft) { return Add(draft); });
  }

 private:
  bool Add(const Draft& draft) {
    // Results take their registers before the operands give up theirs: their elements may be wider.
    FusedLoop::Instruction instruction{
        .op = draft.op,
        .variant = draft.variant,
        .argument = draft.argument,
        .dtype = body_.values[draft.operands.back()].spec.dtype,
        .result = SlotFor(draft.result),
        .second_result = draft.variant == Variant::kPaired ? SlotFor(draft.second_result) : kNoSlot,
        .operands = {}};
    for (size_t i = 0; i < draft.operands.size(); ++i) {
      const int32_t slot = instruction.operands[i] = slots_[draft.operands[i]];
      if (slot == kNoSlot) return false;
      if (--uses_[draft.operands[i]] == 0 && slot >= first_register_) free_registers_.push_back(slot);
    }
    loop_.element_bytes = std::max(loop_.element_bytes, SizeOf(instruction.dtype));
    loop_.code.push_back(instruction);
    return true;
  }

  int32_t SlotFor(ValueId result) {
    if (slots_[result] != kNoSlot) return slots_[result];
    if (free_registers_.empty()) return slots_[result] = loop_.num_slots++;
    slots_[result] = free_registers_.back();
    free_registers_.pop_back();
    return slots_[result];
  }

  const Graph& body_;
  FusedLoop& loop_;
  std::vector<int32_t> slots_;
  std::vector<int> uses_;
  int32_t first_register_ = 0;
  std::vector<int32_t> free_registers_;
};

}  // namespace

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
  FusedLoop loop{.shape = body.values[body.nodes[0].outputs[0]].spec.shape,
                 .num_inputs = static_cast<int>(body.inputs.size())};
  std::vector<Draft> drafts;
  for (const GraphNode& node : absl::MakeConstSpan(body.nodes).first(body.nodes.size() - (reduces ? 1 : 0))) {
    if (!FusesElementwise(body, node) || body.values[node.outputs[0]].spec.shape != loop.shape) return std::nullopt;
    drafts.push_back({node.op, Variant::kAlone, node.inputs, node.outputs[0]});
  }
  JoinPairs(drafts);
  JoinSums(body, drafts);
  JoinArguments(body, drafts);
  std::erase_if(drafts, [](const Draft& draft) { return draft.op == nullptr; });
  if (!Assembler(body, loop).Run(drafts, reduces ? body.nodes.back().inputs : body.outputs)) return std::nullopt;
  return loop;
}

}  // namespace spool::internal
