// Factorisations, solvers and determinants of floating matrices. Leading axes are a batch. They compute in f64.
#pragma once

#include <spool/abstract/tensor.h>

#include <tuple>

namespace spool {

// The x for which MatMul(a, x) is b, for a [..., n, n] and b [..., n, k], whose leading axes broadcast. A `b` of [n],
// or with the shape of `a` less its last axis, holds vectors. An `a` that is singular to f64's rounding is an
// error. One that the batch shares is factored once.
Tensor Solve(const Tensor& a, const Tensor& b);
// The same with the identity for `b`.
Tensor Inverse(const Tensor& a);

struct SolveTriangularOptions {
  // Whether the matrix is upper triangular, and not lower.
  bool upper = false;
};

// Like Solve, for b [..., n, k], reading only one triangle of `a`. A zero on its diagonal gives infinities.
Tensor SolveTriangular(const Tensor& a, const Tensor& b, const SolveTriangularOptions& options = {});

// [..., n, n] -> [...]. Its derivatives are right for singular matrices too.
Tensor Det(const Tensor& a);
// Log(Abs(Det(a))), without its overflow.
Tensor LogAbsDet(const Tensor& a);

// The lower triangular L for which L L^T is the symmetric part of `a`. That must be positive definite.
Tensor Cholesky(const Tensor& a);

// What Eigh gives.
struct EighResult {
  // [..., n], ascending.
  Tensor values;
  // [..., n, n], as columns. Their signs are arbitrary.
  Tensor vectors;

  auto Fields() { return std::tie(values, vectors); }
};

// The eigenvalues and eigenvectors of the symmetric part of a [..., n, n].
//
// Where values are equal to rounding, their vectors have NaN for a derivative. The values share their mean tangent, and
// a gradient is NaN unless the function treats them alike, as Sum and Max do.
EighResult Eigh(const Tensor& a);

// What Qr gives.
struct QrResult {
  // [..., m, k], with orthonormal columns.
  Tensor q;
  // [..., k, n], upper triangular.
  Tensor r;

  auto Fields() { return std::tie(q, r); }
};

// a [..., m, n] as q r, where k is the lesser of m and n. The derivative needs the first k columns to be independent.
QrResult Qr(const Tensor& a);

// What Svd gives.
struct SvdResult {
  // [..., m, k].
  Tensor u;
  // [..., k], descending.
  Tensor s;
  // [..., k, n].
  Tensor vt;

  auto Fields() { return std::tie(u, s, vt); }
};

// a [..., m, n] as u diag(s) vt, where k is the lesser of m and n. Equal values are as for Eigh.
SvdResult Svd(const Tensor& a);

}  // namespace spool
