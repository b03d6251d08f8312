// A search along one direction for a point that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5
// and 3.6), with the constants and safeguards of PyTorch's.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/functional/function_ref.h>

namespace spool::internal {

struct LinePoint {
  double step;
  double loss;
  // The derivative of the loss along the line.
  double slope;
  Tensor gradient;
};

// `start` is at step 0, and goes downhill. The search gives up when it has narrowed the step to within `resolution`,
// with the best point that it found. A loss or a slope that is not finite counts as a step too far.
absl::StatusOr<LinePoint> SearchLine(const LinePoint& start, double first_step, double resolution,
                                     absl::FunctionRef<absl::StatusOr<LinePoint>(double step)> evaluate);

}  // namespace spool::internal
