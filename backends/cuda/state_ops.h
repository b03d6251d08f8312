// The built-in ops on variables, on a GPU. A write happens only if no check that its values depend on has failed.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/backends/cuda/job.h>

namespace spool::internal::cuda {

// The job has taken on the pending checks of the inputs. What a variable holds is never in doubt.
Tensor RunStateOp(Job& job, const AbstractOperation& op);

}  // namespace spool::internal::cuda
