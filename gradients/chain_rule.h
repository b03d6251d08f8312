// Applies gradient rules: the part of the chain rule that forward and reverse mode share.
#pragma once

#include <spool/gradients/rule.h>

namespace spool::internal {

// What the formula for `input` gives. For an elementwise op that is a slope, which is multiplied by `direction`: a
// tangent or a cotangent. Undefined if it is zero.
Tensor FromFormula(const GradientRule* rule, const Step& step, int input, Operand&& direction);

// Adds `term` to `sum`. An undefined tensor stands for zero on either side.
void Accumulate(Tensor& sum, Tensor&& term);

// The error for an op that is on the path of a derivative, and has no rule for `input`.
Tensor MissingRule(const OpDef& def, int input);

// What the rule for `op` gave for an input, summed back to that input's shape if it was broadcast. Zeros if undefined.
Tensor FitCotangent(const char* op, int input, const TensorSpec& wanted, const Tensor& cotangent);

// Sets cotangents[i], in the shape and dtype of input i, for each input that `step` needs. A zero stays undefined.
// `first` is the step's first cotangent, which may be used up.
void PullBack(const GradientRule* rule, const Step& step, Tensor& first, absl::Span<Tensor> cotangents);

}  // namespace spool::internal
