// The constant tables that the default registry is made from.
#pragma once

#include <spool/gradients/rule.h>
#include <spool/ops/op_list.h>

#include <absl/types/span.h>

namespace spool::internal {

struct RuleEntry {
  constexpr RuleEntry(const OpDef& def, GradientRule its_rule) : op(&def), rule(its_rule) {}
  constexpr RuleEntry(const OpDef& def, Formula first, Formula second, Formula third = {})
      : RuleEntry(def, GradientRule(first, second, third)) {}
  template <class Lambda>
  constexpr RuleEntry(const OpDef& def, Reads reads, Lambda only) : RuleEntry(def, GradientRule(reads, only)) {}

  const OpDef* op;
  GradientRule rule;
};

inline constexpr GradientRule kConstant = GradientRule::NotDifferentiable();

absl::Span<const RuleEntry> ElementwiseRules();
// Layout, reductions, scans, indexing and sources.
absl::Span<const RuleEntry> ArrayRules();
// Products, convolution, pooling and the fused ops.
absl::Span<const RuleEntry> NetworkRules();
// Factorisations, solvers and determinants.
absl::Span<const RuleEntry> MatrixRules();

// Exp(a) / (Exp(a) + Exp(b)), and 0 if both are -inf: the slope of LogAddExp in `a`.
Tensor ShareOfExp(const Tensor& a, const Tensor& b);

}  // namespace spool::internal
