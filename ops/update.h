// The inputs of the op that takes an optimizer's step on all its parameters at once.
#pragma once

namespace spool::internal {

// AdamUpdate takes the first two, and then one group for each parameter. It gives true.
struct AdamInputs {
  static constexpr int kLearningRate = 0;  // f64[].
  static constexpr int kSteps = 1;         // A variable of i64[], which the op counts up.
  static constexpr int kFirstGroup = 2;

  // Within a group. The first three are variables, and the moments have the widened dtype of the parameter.
  static constexpr int kParameter = 0;
  static constexpr int kMean = 1;
  static constexpr int kMeanSquare = 2;
  static constexpr int kGradient = 3;
  static constexpr int kGroupSize = 4;
};

}  // namespace spool::internal
