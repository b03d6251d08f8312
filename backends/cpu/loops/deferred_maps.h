// Under a Deferral, puts off large maps, and later runs all that lead to a value as one fused loop.
#pragma once

#include <spool/abstract/operation.h>

namespace spool::internal {

// For an op of a CpuContext. Gives false if it is to run as usual. It is otherwise a map that now waits, or a reduction
// that has run together with the maps that it waited for.
bool Defer(AbstractOperation& op, absl::Span<Tensor> outputs);

}  // namespace spool::internal
