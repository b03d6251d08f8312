// Functions of whole floating matrices. Leading axes are a batch. Unlike those of Eigh and Svd, their derivatives are
// right where eigenvalues or singular values repeat.
#pragma once

#include <spool/abstract/tensor.h>

#include <functional>
#include <optional>

namespace spool {

// The exponential of a [..., n, n].
Tensor MatrixExp(const Tensor& a);

// The positive semidefinite square root of the symmetric part of a [..., n, n]. A negative eigenvalue beyond rounding
// is an error.
Tensor MatrixSqrt(const Tensor& a);

// The matrix with the eigenvectors of the symmetric part of a [..., n, n], and with `f` of its eigenvalues. `f` works
// on each element of an f64 tensor by itself, and may capture what is being differentiated. A third derivative is an
// error.
Tensor MatrixFunction(const std::function<Tensor(const Tensor&)>& f, const Tensor& a);

// The rotation that is nearest to a [..., n, n] in the Frobenius norm. Its determinant is 1, whatever that of `a`.
Tensor NearestRotation(const Tensor& a);

struct PinvOptions {
  // A singular value up to this fraction of the greatest counts as 0. The default is the longer side times the rounding
  // of the dtype, or of f32 for halves.
  std::optional<double> relative_tolerance = {};
};

// The pseudoinverse [..., n, m] of a [..., m, n]. Its derivatives are for changes that keep the rank.
Tensor Pinv(const Tensor& a, const PinvOptions& options = {});

// The shortest x for which MatMul(a, x) is nearest to b. A `b` of [m], or with the shape of `a` less its last axis,
// holds vectors. Any other is [..., m, k].
Tensor Lstsq(const Tensor& a, const Tensor& b, const PinvOptions& options = {});

// Solve(a, b), given the lower triangular Cholesky(a).
Tensor CholeskySolve(const Tensor& factor, const Tensor& b);

}  // namespace spool
