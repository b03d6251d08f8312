// Attention and its gradient.
#pragma once

#include <spool/backends/cuda/job.h>

namespace spool::internal::cuda {

// By the positions of an AttentionCall, with the leading axes that the op has. What is written may have any strides.
using AttentionArrays = std::array<Array, AttentionCall::kCount>;

// With a cotangent it writes the gradients, from the result and the log sums if those are there. Without, it writes
// the result, and gives whether it has also written the log sums. The attributes are those of the op.
bool Attend(Job& job, Attrs attrs, const AttentionArrays& arrays, const Array& mask = {});

TensorSpec LogSumsSpec(const Array& query);
// For a result or a gradient: heads that lie within a row of `like` stay so, to be joined without a copy.
Dims StridesOfHeads(const Array& like, const Shape& shape);

}  // namespace spool::internal::cuda
