// Values for tensors that are traced or batched, for C++ code that cannot run without any.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool::internal {

// A tensor with the same spec that no transform tracks: what `tensor` would be for the arguments that are being traced,
// in the first example of each Vmap and the first step of each loop. Undefined if that is not known.
Tensor ExampleOf(const Tensor& tensor);

}  // namespace spool::internal
