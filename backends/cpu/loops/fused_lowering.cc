#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/loops/fused_lowering.h>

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

// An instruction in terms of values. It stands for one step, or for several that have a loop in common.
struct Draft {
  const OpDef* op;
  Variant variant;
  PooledVector<int> operands;
  int result;
  int second_result = -1;
  FusedLoop::Argument argument = {};
};

// A pair runs where the earlier of the two did. The last result may take an input's memory, and so must stay the last.
void JoinPairs(PooledVector<Draft>& drafts) {
  using Partner = std::pair<const OpDef*, int>;
  std::map<Partner, Draft*, std::less<>, PoolAllocator<std::pair<const Partner, Draft*>>> waiting_for;
  for (Draft& draft : drafts) {
    const auto* pair =
        std::ranges::find_if(kPairs, [&](const auto& ops) { return draft.op == ops.first || draft.op == ops.second; });
    if (pair == std::end(kPairs)) continue;
    const bool is_first = draft.op == pair->first;
    if (const auto waiting = waiting_for.extract(Partner(draft.op, draft.operands[0]))) {
      Draft& both = *waiting.mapped();
      if (&draft == &drafts.back() && &both + 1 != &draft) return;
      both = {pair->first, Variant::kPaired, draft.operands, is_first ? draft.result : both.result,
              is_first ? both.result : draft.result};
      draft.op = nullptr;
    } else {
      waiting_for[{is_first ? pair->second : pair->first, draft.operands[0]}] = &draft;
    }
  }
}

// A sum takes in the op that makes one of its terms, if nothing else uses that term.
void JoinSums(const KernelDescription& kernel, const PooledVector<int>& uses, PooledVector<Draft>& drafts) {
  PooledVector<Draft*> terms(uses.size());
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
    if (summable && uses[draft.result] == 1 && IsFloating(kernel.dtypes[draft.result])) terms[draft.result] = &draft;
  }
}

// An activation takes in the product, sum and negation that make its argument, if nothing else uses them.
void JoinArguments(const PooledVector<int>& uses, PooledVector<Draft>& drafts) {
  PooledVector<Draft*> makers(uses.size());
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
FusedLoop Assemble(const KernelDescription& kernel, const PooledVector<Draft>& drafts) {
  FusedLoop loop{.shape = kernel.shape, .num_inputs = kernel.num_inputs};
  PooledVector<int32_t> slots(kernel.dtypes.size(), kNoSlot);
  for (int input = 0; input < kernel.num_inputs; ++input) slots[input] = loop.num_slots++;
  for (const int output : kernel.outputs) {
    slots[output] = loop.num_slots++;
    loop.outputs.push_back(kernel.dtypes[output]);
  }
  for (const DType dtype : kernel.dtypes) loop.element_bytes = std::max(loop.element_bytes, SizeOf(dtype));
  PooledVector<int> uses(slots.size());
  for (const Draft& draft : drafts) {
    for (const int operand : draft.operands) ++uses[operand];
  }

  const int32_t first_register = loop.num_slots;
  PooledVector<int32_t> free_registers;
  const auto slot_for = [&](int result) {
    if (slots[result] != kNoSlot) return slots[result];
    if (free_registers.empty()) free_registers.push_back(loop.num_slots++);
    slots[result] = free_registers.back();
    free_registers.pop_back();
    return slots[result];
  };
  for (const Draft& draft : drafts) {
    // Results take their registers before the operands give up theirs: their elements may be wider.
    FusedLoop::Instruction instruction{
        .op = draft.op,
        .variant = draft.variant,
        .argument = draft.argument,
        .dtype = kernel.dtypes[draft.operands.back()],
        .result_dtype = kernel.dtypes[draft.result],
        .result = slot_for(draft.result),
        .second_result = draft.variant == Variant::kPaired ? slot_for(draft.second_result) : kNoSlot,
        .operands = {}};
    for (size_t i = 0; i < draft.operands.size(); ++i) {
      const int operand = draft.operands[i];
      instruction.operands[i] = slots[operand];
      --uses[operand];
      if (uses[operand] == 0 && slots[operand] >= first_register) free_registers.push_back(slots[operand]);
    }
    loop.code.push_back(instruction);
  }
  return loop;
}

// A reduction widens its input itself, and can square f32 as it does. This takes those steps off the end of the kernel,
// and gives whether one was a square.
bool LeaveToReduction(KernelDescription& kernel) {
  const auto last_is = [&](const OpDef& op, size_t back) {
    return kernel.steps.size() > back && kernel.steps[kernel.steps.size() - 1 - back].op == &op;
  };
  const auto operand_dtype = [&](size_t back) {
    return kernel.dtypes[kernel.steps[kernel.steps.size() - 1 - back].operands[0]];
  };
  const auto drop_last = [&] {
    kernel.outputs[0] = kernel.steps.back().operands[0];
    kernel.steps.pop_back();
    kernel.dtypes.pop_back();
  };
  const bool sums = kernel.reduction->op == &ops::kSum || kernel.reduction->op == &ops::kMean;
  const bool squared = sums && last_is(ops::kSquare, 0) && last_is(ops::kCast, 1) &&
                       kernel.dtypes.back() == DType::kF64 && Widened(operand_dtype(1)) == DType::kF32;
  if (squared) drop_last();
  if (!last_is(ops::kCast, 0)) return squared;
  const DType from = operand_dtype(0);
  const DType to = kernel.dtypes.back();
  if (IsFloating(from) == IsFloating(to) && Promote(from, to) == to) drop_last();
  return squared;
}

}  // namespace

FusedLoop LowerLoop(KernelDescription kernel) {
  const bool squared = kernel.reduction.has_value() && LeaveToReduction(kernel);
  PooledVector<Draft> drafts;
  PooledVector<int> uses(kernel.dtypes.size());
  for (const auto& [op, operands] : kernel.steps) {
    drafts.push_back({op, op == &ops::kCast ? Variant::kCast : Variant::kAlone, operands,
                      kernel.num_inputs + static_cast<int>(drafts.size())});
    for (const int operand : operands) ++uses[operand];
  }
  for (const int output : kernel.outputs) ++uses[output];
  JoinPairs(drafts);
  JoinSums(kernel, uses, drafts);
  JoinArguments(uses, drafts);
  std::erase_if(drafts, [](const Draft& draft) { return draft.op == nullptr; });
  FusedLoop loop = Assemble(kernel, drafts);
  loop.squared = squared;
  return loop;
}

}  // namespace spool::internal
