// The reverse derivative of the While op.
#pragma once

#include <spool/gradients/step.h>

namespace spool::internal {

// It is made of loops whose shapes do not depend on the number of steps, so every transform and back end takes it.
void PullWhile(const Step& s, absl::Span<Tensor> cotangents);

}  // namespace spool::internal
