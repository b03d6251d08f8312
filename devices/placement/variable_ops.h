// The ops on variables, where no one device's kernel can run them: on a custom device, or across several devices.
#pragma once

#include <spool/abstract/operation.h>

namespace spool::internal {

// Replaces whole values, with ops in the context of `op`. It waits for them all, and stores none unless all are sound.
absl::Status RunOnWholeValues(AbstractOperation& op, absl::Span<Tensor> outputs);

}  // namespace spool::internal
