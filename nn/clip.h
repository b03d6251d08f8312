// Limits on the size of gradients. An optimizer's StepOptions apply them for you.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/types/span.h>

namespace spool::nn {

// Brings each element into [-limit, limit].
void ClipByValue(absl::Span<Tensor> gradients, double limit);

// Scales them all alike, so that together they have a norm of at most `limit`. Gives the norm that they had, as f64[].
Tensor ClipByNorm(absl::Span<Tensor> gradients, double limit);

}  // namespace spool::nn
