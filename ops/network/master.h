// Master weights: the f32 copies in which f16 and bf16 weights collect steps that are too small for them.
#pragma once

#include <spool/ops/cast.h>
#include <spool/ops/logic.h>

namespace spool::internal {

// The value of `weight` in its widened dtype. An element comes from `master`, which may be undefined, if that rounds to
// it. So a master starts as zeros, and follows whatever is assigned to its weight.
inline Tensor MasterValue(const Tensor& weight, const Tensor& master) {
  Tensor wide = Cast(weight, Widened(weight.dtype()));
  if (!master.defined()) return wide;
  return Where(Cast(master, weight.dtype()) == weight, Cast(master, wide.dtype()), wide);
}

}  // namespace spool::internal
