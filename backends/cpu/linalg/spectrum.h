// Eigenvalues and singular values, by divide and conquer. The matrix must be finite and not empty, and is written over.
#pragma once

#include <spool/backends/cpu/linalg/workspace.h>

namespace spool::internal {

// Vectors are rows, in the order of their values.
struct Eigensystem {
  // Ascending.
  Doubles values;
  Matrix vectors;
};

// Of a symmetric matrix, of which it reads what Tridiagonalise does.
Eigensystem FindEigensystem(const Workspace& work, const Block& a);

struct SingularSystem {
  // Descending.
  Doubles values;
  Matrix shorter;
  Matrix longer;
};

// Of a matrix with no more rows than columns, which is shorter^T diag(values) longer.
SingularSystem FindSingularSystem(const Workspace& work, const Block& a);

}  // namespace spool::internal
