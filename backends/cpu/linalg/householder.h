// Householder reflections, and the forms that they bring a matrix to. Vectors are rows throughout, so each function
// takes the transpose of the textbooks' matrix. Its elements must be near 1 at most, and it is written over.
#pragma once

#include <spool/backends/cpu/linalg/workspace.h>

#include <utility>

namespace spool::internal {

// Reflection i is 1 - taus[i] v v^T. Its v has a 1 at i + offset, zeros before that, and the rest in row i of
// `vectors`.
struct Reflections {
  // Each row of c, as a vector, goes through the last reflection first. With `from_identity`, c must be the first rows
  // of an identity, which saves work.
  void Apply(const Workspace& work, const Block& c, bool from_identity = false) const;

  Block vectors;
  int64_t offset;
  Doubles taus;
};

// a = L Q, with L in its lower triangle.
Reflections FactorLq(const Workspace& work, const Block& a);

// The diagonal of a matrix, and the one beside that.
struct TwoDiagonals {
  Doubles main;
  Doubles next;
};

// Rows are worked on in groups of this many.
inline constexpr int64_t kRowGroup = 4;

// For a symmetric a, of which it reads the upper triangle and the whole of each group's square on the diagonal. Its
// reflections take the eigenvectors of the tridiagonal matrix to those of a.
Reflections Tridiagonalise(const Workspace& work, const Block& a, TwoDiagonals& tridiagonal);

// For an a with no more rows than columns. The reflections take the left and the right singular vectors of the upper
// bidiagonal matrix to the longer and the shorter ones of a. The latter lie in `square`.
std::pair<Reflections, Reflections> Bidiagonalise(const Workspace& work, const Block& a, const Block& square,
                                                  TwoDiagonals& bidiagonal);

}  // namespace spool::internal
