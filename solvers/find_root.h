// Systems of nonlinear equations. solution.h says what holds for all the solvers.
#pragma once

#include <spool/solvers/solution.h>

#include <cstdint>
#include <optional>

namespace spool {

struct FindRootOptions {
  // It ends when Newton's step changes no unknown by more than this fraction. The default is 1e-10 for f64, and 1e-5
  // for f32.
  std::optional<double> tolerance = {};
  // Each shortening of a step counts as one.
  int64_t max_iterations = 200;
  // As for LeastSquares.
  std::optional<bool> sparse = {};
  // If false, a failure gives the last iterate, and not an error.
  bool require_convergence = true;
};

namespace internal {
Solution<TensorList> FlatFindRoot(FlatFunction f, absl::Span<const Tensor> start, const FindRootOptions& options);
}  // namespace internal

// An x near `start` for which f(x) is zero, by Newton's method with a line search. Both are trees of f32 or f64
// tensors, with equally many elements.
template <class F, class Tree>
Solution<Tree> FindRoot(const F& f, const Tree& start, const FindRootOptions& options = {}) {
  const internal::Flattened flat(f, start);
  return internal::SolutionLike(start, internal::FlatFindRoot(flat, flat.inputs(), options));
}

}  // namespace spool
