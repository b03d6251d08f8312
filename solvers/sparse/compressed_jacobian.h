// Computes the entries of a sparse Jacobian from a few of its products with vectors.
#pragma once

#include <spool/solvers/sparse/sparsity.h>

namespace spool::internal {

// Columns that share no row get one colour, and one forward pass. The longest rows would keep too many apart, so they
// are coloured in the same way and get reverse passes.
class CompressedJacobian {
 public:
  CompressedJacobian(const Sparsity& sparsity, DType dtype);

  // In the order of the sparsity's entries.
  Tensor Entries(const ClosedFunction& f, const Tensor& x) const;

 private:
  // Zeros and ones, [colours, columns] and [colours, rows].
  Tensor column_seeds_;
  Tensor row_seeds_;
  // Where each entry is among the results of the forward passes, followed by those of the reverse passes.
  Tensor positions_;
};

}  // namespace spool::internal
