// Hands one op to a WorkQueue.
#pragma once

#include <spool/abstract/cancellation.h>
#include <spool/abstract/operation.h>
#include <spool/devices/async/work_queue.h>

namespace spool::internal {

// Checks `op`, whose inputs must be its own and on one device, and sets `outputs` to pending tensors. The op's context
// must outlive the queue. If the op fails, it cancels `on_failure`, unless that is null.
//
// An op whose results cannot be described ahead, or that uses variables, runs at once on this thread instead.
absl::Status QueueOp(WorkQueue& queue, OperationPtr op, absl::Span<Tensor> outputs,
                     const CancellationToken* on_failure = nullptr);

// The token that the op which this thread is running for a queue cancels if it fails, or else a new one. The work that
// such an op queues in turn shares it.
CancellationToken FailureToken();

}  // namespace spool::internal
