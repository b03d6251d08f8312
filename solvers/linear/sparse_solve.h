// Direct solvers for a sparse matrix, whose entry i is values[i], at rows[i] and columns[i]. Those are i64 vectors.
// They work in f64 on the host. A singular matrix gives NaN.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool::internal {

// The x for which A x is the vector b. It has derivatives of every order.
Tensor SparseSolve(const Tensor& values, const Tensor& rows, const Tensor& columns, const Tensor& b);

// The x for which (A^T A + damping I) x is b, with a scalar damping. It has no derivative.
Tensor SolveNormalEquations(const Tensor& values, const Tensor& rows, const Tensor& columns, const Tensor& b,
                            const Tensor& damping);

}  // namespace spool::internal
