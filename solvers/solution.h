// What the iterative solvers give.
//
// Each works eagerly, compiled and under Vmap. Its function is traced once, so that must not read a tensor's value,
// assign to a variable or draw random numbers. Derivatives of any order reach the tensors and variables that the
// function captures. They come from the implicit function theorem, so none reaches the starting point.
#pragma once

#include <spool/transforms/flat.h>

#include <tuple>
#include <utility>

namespace spool {

// What a solver gives.
template <class Tree>
struct Solution {
  // A tree like the unknowns.
  Tree x;
  // These are scalars: the Euclidean norm of the residuals at x, an i64 and a bool.
  Tensor residual_norm;
  Tensor iterations;
  Tensor converged;

  auto Fields() { return std::tie(x, residual_norm, iterations, converged); }
};

namespace internal {

template <class Tree>
Solution<Tree> SolutionLike(const Tree& like, Solution<TensorList> flat) {
  return {Rebuilt(like, absl::MakeSpan(flat.x)), flat.residual_norm, flat.iterations, flat.converged};
}

}  // namespace internal
}  // namespace spool
