// Triangular solves, and the factorisations into triangles. Each halves its problem, and joins the halves by a product.
#pragma once

#include <spool/backends/cpu/linalg/workspace.h>

namespace spool::internal {

// One triangle of a square matrix. The rest is not read.
struct Triangle {
  Triangle Transposed() const { return {elements.Transposed(), !upper, unit}; }

  MatrixView<double> elements;
  bool upper;
  // Whether its diagonal counts as ones.
  bool unit = false;
};

// Replaces b by the solution.
void Substitute(const Workspace& work, const Triangle& a, const Block& b);
// The same for one vector, straight from a triangle of f32 or f64 whose rows or columns are dense.
void SubstituteVector(const Workspace& work, AnyMatrix a, bool upper, absl::Span<double> b);

// Replaces the upper triangle of a by the U for which U^T U is a, and writes over the rest. False unless that is
// positive definite by more than rounding.
bool FactorCholesky(const Workspace& work, const Block& a);

// P a = L U, with partial pivoting, in the place of a.
class Lu {
 public:
  Lu(const Workspace& work, const Block& a);

  double pivot(int64_t i) const { return factors_[i][i]; }
  // The determinant of P.
  double sign() const;

  // Replaces b by the solution.
  void Solve(const Block& b) const;
  // Whether it is so to rounding, for an equilibrated matrix with that 1-norm.
  bool IsSingular(double norm) const;

 private:
  void Factor(int64_t first, int64_t count);
  void FactorPanel(int64_t first, int64_t count);
  void SolveTransposed(const Block& b) const;
  double EstimateNormOfInverse() const;

  const Workspace& work_;
  Block factors_;
  // Row i was exchanged with row swaps_[i], in turn.
  Indices swaps_;
};

// A product that cannot overflow on its way.
class ScaledProduct {
 public:
  ScaledProduct operator*(double factor) const;
  double Value() const;

 private:
  double fraction_ = 1;
  int64_t exponent_ = 0;
};

// Of a finite matrix, which may be singular.
Matrix Cofactors(const Workspace& work, const Block& a);

}  // namespace spool::internal
