// The iteration of LeastSquares. It knows nothing of derivatives of its result.
#pragma once

#include <spool/solvers/iteration/jacobian_form.h>
#include <spool/solvers/solution.h>

namespace spool::internal {

// Vectors like the unknowns, or both undefined.
struct Box {
  Tensor lower;
  Tensor upper;
};

Solution<Tensor> LevenbergMarquardt(const ClosedFunction& f, const JacobianForm& form, const Tensor& start,
                                    const Box& box, double tolerance, int64_t max_iterations);

}  // namespace spool::internal
