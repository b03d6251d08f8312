// GradientRule: how one op is differentiated.
#pragma once

#include <spool/abstract/operand.h>
#include <spool/gradients/step.h>

#include <absl/types/span.h>

#include <array>
#include <cstdint>
#include <type_traits>

namespace spool {

// The values of the forward pass that a formula uses. Only those are kept for it.
enum class Reads : uint8_t {
  kNothing = 0,
  kA = 1,  // Input 0.
  kB = 2,  // Input 1.
  kC = 4,  // Input 2.
  kInput = kA,
  kInputs = 15,  // All of them, however many.
  kOutput = 16,  // All of them.
};

// Both sets of values.
constexpr Reads operator|(Reads a, Reads b) { return static_cast<Reads>(static_cast<int>(a) | static_cast<int>(b)); }

namespace internal {

constexpr bool ReadsInput(Reads reads, int i) { return (static_cast<int>(reads) >> (i < 3 ? i : 3) & 1) != 0; }
constexpr bool ReadsOutputs(Reads reads) { return (reads | Reads::kOutput) == reads; }

}  // namespace internal

// The derivative with respect to one input, as a lambda from `const Step&` that captures nothing. It is written with
// ordinary tensor functions, and so can be differentiated in turn.
//
// For an elementwise op it gives the slope of the result: a tensor, a bool tensor for slopes of 0 and 1, or a C++
// number. For any other op it gives the input's cotangent, from s.g(); an undefined tensor means zero. Either may be
// broadcast beyond the input's shape, and is then summed back.
struct Formula {
  // For an input that is never differentiated, such as indices.
  constexpr Formula() = default;

  // The lambda may use only the values that it reads.
  template <class Lambda>
  constexpr Formula(Reads its_reads, Lambda) : reads(its_reads), compute(Evaluate<Lambda>) {
    static_assert(std::is_empty_v<Lambda>, "A formula is a lambda that captures nothing");
  }

  // The values that it uses.
  Reads reads = Reads::kNothing;
  // Null for an input that is never differentiated.
  Operand (*compute)(const Step& step) = nullptr;

 private:
  template <class Lambda>
  static Operand Evaluate(const Step& step) {
    return Lambda()(step);
  }
};

// The derivatives of one op: a Formula for each input, or one function for them all.
class GradientRule {
 public:
  // Fills in the cotangents of the inputs that the step needs.
  using Joint = void (*)(const Step& step, absl::Span<Tensor> cotangents);

  // Fills in the tangents of the results from those of the inputs, of which a zero is undefined.
  using Forward = void (*)(const Step& step, absl::Span<const Tensor> of_inputs, absl::Span<Tensor> tangents);

  // One formula for each input.
  template <class Lambda>
  constexpr GradientRule(Reads reads, Lambda only) : GradientRule(Formula(reads, only)) {}
  constexpr GradientRule(Formula first, Formula second = {}, Formula third = {}) : formulas_{first, second, third} {}

  // One function for all the inputs, where they share work or are many. It gives cotangents, never slopes.
  static constexpr GradientRule Jointly(Reads reads, Joint joint) {
    GradientRule rule{Formula()};
    rule.joint_reads_ = reads;
    rule.joint_ = joint;
    return rule;
  }

  // The same, where what it reads depends on which of the first three inputs need their cotangents.
  static constexpr GradientRule Jointly(std::array<Reads, 3> reads, Joint joint) {
    GradientRule rule = Jointly(Reads::kNothing, joint);
    for (int i = 0; i < kMaxFormulas; ++i) rule.formulas_[i].reads = reads[i];
    return rule;
  }

  // The op's results are constants.
  static constexpr GradientRule NotDifferentiable() {
    GradientRule rule{Formula()};
    rule.differentiable_ = false;
    return rule;
  }

  // For the rare op whose forward derivative cannot be had from its reverse rule. It can read every value.
  constexpr GradientRule WithForward(Forward forward) const {
    GradientRule rule = *this;
    rule.forward_ = forward;
    return rule;
  }

  // The parts that it was made of. Those that it lacks are null.
  Forward forward() const { return forward_; }
  bool differentiable() const { return differentiable_; }
  Joint joint() const { return joint_; }
  Formula formula(int input) const { return input < kMaxFormulas ? formulas_[input] : Formula(); }
  // What it takes to differentiate with respect to `input`.
  Reads reads(int input) const { return joint_reads_ | formula(input).reads; }

 private:
  static constexpr int kMaxFormulas = 3;

  std::array<Formula, kMaxFormulas> formulas_;
  Joint joint_ = nullptr;
  Forward forward_ = nullptr;
  Reads joint_reads_ = Reads::kNothing;
  bool differentiable_ = true;
};

}  // namespace spool
