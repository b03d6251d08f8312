// Factorisations through cuSOLVER.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/backends/cuda/job.h>

namespace spool::internal::cuda {

// Gives false, and leaves the op to the CPU, if the library lacks or refuses it, or if a matrix is anywhere near the
// edge of what the op takes. So errors, NaN and bad scaling have one treatment. It waits for the GPU.
bool TryFactorise(Job& job, const AbstractOperation& op, absl::Span<Tensor> results);

}  // namespace spool::internal::cuda
