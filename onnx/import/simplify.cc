#include <spool/onnx/import/operators.h>

#include <absl/strings/numbers.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace spool::internal::onnx {
namespace {

using Slots = std::set<int>;

// An operator and its arguments, a letter, or a number.
struct Pattern {
  static Pattern Parse(std::string_view& text) {
    Pattern pattern{std::string(text.substr(0, text.find_first_of("(,)")))};
    text.remove_prefix(pattern.word.size());
    if (!text.starts_with('(')) return pattern;
    while (!text.starts_with(')')) {
      text.remove_prefix(1);
      pattern.arguments.push_back(Parse(text));
    }
    text.remove_prefix(1);
    return pattern;
  }

  std::string word;
  std::vector<Pattern> arguments = {};
};

struct Match {
  // By letter.
  std::vector<int> inputs;
  std::optional<int64_t> axis;
  std::set<const Step*> steps;
};

const StepAttribute* AttributeOf(const Step& step, std::string_view name) {
  const auto found = std::ranges::find(step.attributes, name, &StepAttribute::name);
  return found != step.attributes.end() ? &*found : nullptr;
}

class Fuser {
 public:
  explicit Fuser(const Program& program) : constants_(program.constants.begin(), program.constants.end()) {
    for (const Operator& op : FusedOperators()) {
      std::string_view text = op.name;
      patterns_.emplace_back(Pattern::Parse(text), &op);
    }
  }

  void Fuse(Block& block) {
    const std::vector<Step> original = block.steps;
    std::map<int, const Step*> makers;
    for (size_t i = 0; i < original.size(); ++i) {
      const Step& step = original[i];
      for (const StepAttribute& attribute : step.attributes) {
        if (attribute.block != nullptr) Fuse(*attribute.block);
      }
      if (step.outputs.size() != 1 || step.outputs[0] == kNoSlot) continue;
      makers[step.outputs[0]] = &step;
      if (const StepAttribute* value = AttributeOf(step, "value");
          value != nullptr && step.op == FindOperator("Constant"))
        constants_[step.outputs[0]] = value->tensor;
      for (const auto& [pattern, op] : patterns_) {
        Match match;
        if (!Matches(pattern, step.outputs[0], makers, match)) continue;
        auto unfused = std::make_shared<Block>(Block{{}, {}, step.outputs});
        for (const Step* part : match.steps) unfused->steps.push_back(*part);
        block.steps[i] = {
            op,           step.opset,
            step.name,    match.inputs,
            step.outputs, {{"axis", match.axis.value_or(0)}, {.name = "steps", .block = std::move(unfused)}}};
        break;
      }
    }
  }

 private:
  template <class T>
  std::optional<T> NumberIn(int slot, int most_axes) const {
    const auto found = constants_.find(slot);
    if (found == constants_.end()) return std::nullopt;
    const Tensor& x = found->second;
    if (!x.defined() || x.size() != 1 || x.rank() > most_axes || IsComplex(x.dtype())) return std::nullopt;
    return x.Item<T>().value_or(0);
  }

  // That of a Softmax, or of a reduction that has one and keeps it.
  std::optional<int64_t> AxisOfStep(const Step& step) const {
    const auto integer = [&](const char* name, int64_t otherwise) -> std::optional<int64_t> {
      const StepAttribute* attribute = AttributeOf(step, name);
      if (attribute == nullptr) return otherwise;
      return std::holds_alternative<int64_t>(attribute->value) ? std::optional(std::get<int64_t>(attribute->value))
                                                               : std::nullopt;
    };
    if (std::string_view(step.op->name) == "Softmax") return integer("axis", step.opset < 13 ? 1 : -1);
    if (integer("keepdims", 1) != 1) return std::nullopt;
    if (step.inputs.size() > 1) return NumberIn<int64_t>(step.inputs[1], 1);
    const StepAttribute* attribute = AttributeOf(step, "axes");
    const auto* axes = attribute != nullptr ? std::get_if<Integers>(&attribute->value) : nullptr;
    return axes != nullptr && axes->size() == 1 ? std::optional(axes->front()) : std::nullopt;
  }

  bool Matches(const Pattern& pattern, int slot, const std::map<int, const Step*>& makers, Match& match) const {
    if (double wanted = 0; absl::SimpleAtod(pattern.word, &wanted))
      return std::abs(NumberIn<double>(slot, 0).value_or(NAN) - wanted) < 1e-7 * wanted;
    if (pattern.arguments.empty()) {
      const size_t letter = pattern.word[0] - 'a';
      match.inputs.resize(std::max(match.inputs.size(), letter + 1), kNoSlot);
      if (match.inputs[letter] == kNoSlot) match.inputs[letter] = slot;
      return slot != kNoSlot && match.inputs[letter] == slot;
    }
    const auto maker = makers.find(slot);
    if (maker == makers.end() || pattern.word != maker->second->op->name) return false;
    const Step& step = *maker->second;
    if (step.inputs.size() < pattern.arguments.size()) return false;
    if (pattern.word == "Softmax" || pattern.word.starts_with("Reduce")) {
      const std::optional<int64_t> axis = AxisOfStep(step);
      if (!axis.has_value() || match.axis.value_or(*axis) != *axis) return false;
      match.axis = axis;
    }
    match.steps.insert(&step);
    for (size_t swapped = 0; swapped < (pattern.word == "Add" || pattern.word == "Mul" ? 2 : 1); ++swapped) {
      Match tried = match;
      size_t i = 0;
      while (i < pattern.arguments.size() && Matches(pattern.arguments[i], step.inputs[i ^ swapped], makers, tried))
        ++i;
      if (i < pattern.arguments.size()) continue;
      match = std::move(tried);
      return true;
    }
    return false;
  }

  std::vector<std::pair<Pattern, const Operator*>> patterns_;
  std::map<int, Tensor> constants_;
};

// Drops the steps that nothing needs, and has each release what it is the last to need. Gives the slots that the block
// needs from outside. The steps behind a fused one release nothing, since they may share slots with steps that remain.
Slots PlanLifetimes(Block& block, bool releases) {
  Slots own(block.inputs.begin(), block.inputs.end());
  for (const Step& step : block.steps) own.insert(step.outputs.begin(), step.outputs.end());
  Slots needed(block.outputs.begin(), block.outputs.end());
  std::vector<Step> kept;
  for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
    const auto is_needed = [&](int slot) { return slot != kNoSlot && needed.contains(slot); };
    if (std::ranges::none_of(step->outputs, is_needed)) continue;
    std::ranges::replace_if(step->outputs, std::not_fn(is_needed), kNoSlot);
    Slots used(step->inputs.begin(), step->inputs.end());
    for (const StepAttribute& attribute : step->attributes) {
      if (attribute.block != nullptr) used.merge(PlanLifetimes(*attribute.block, attribute.name != "steps"));
    }
    for (const int slot : used) {
      if (slot != kNoSlot && needed.insert(slot).second && releases && own.contains(slot))
        step->released.push_back(slot);
    }
    kept.push_back(std::move(*step));
  }
  block.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(needed, [&](int slot) { return own.contains(slot); });
  return needed;
}

}  // namespace

void Simplify(Program& program) {
  Fuser(program).Fuse(program.main);
  PlanLifetimes(program.main, /*releases=*/true);
}

}  // namespace spool::internal::onnx
