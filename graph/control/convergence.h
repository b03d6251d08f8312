// The error of a loop that ended without an answer. It needs no read, and so works in a trace and under Vmap.
#pragma once

#include <spool/abstract/tensor.h>

#include <string>

namespace spool::internal {

// `x`, or an error unless the scalar `converged` holds. The scalars `count` and `figure` take the places of {count} and
// {figure} in `message`. Under Vmap, the error lists the examples that failed.
Tensor IfConverged(const Tensor& x, const Tensor& converged, const std::string& message, const Tensor& count,
                   const Tensor& figure);

}  // namespace spool::internal
