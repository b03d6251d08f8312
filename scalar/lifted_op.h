// The op that calls a LiftedFunction. Its derivatives are the same op with other functions.
#pragma once

#include <spool/scalar/lifted_function.h>

namespace spool::internal {

// The inputs are f64, and make a ScalarBatch.
void CallLifted(const LiftedFunction::Ptr& function, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs);

}  // namespace spool::internal
