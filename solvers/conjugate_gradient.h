// Linear systems whose matrix is known only by its products. solution.h says what holds for all the solvers.
#pragma once

#include <spool/solvers/solution.h>

#include <cstdint>
#include <functional>
#include <optional>

namespace spool {

struct ConjugateGradientOptions {
  // It ends when the norm of the residual is this fraction of that of b. The default is 1e-10 for f64, and 1e-5 for
  // f32.
  std::optional<double> tolerance = {};
  // The default is ten for each unknown.
  std::optional<int64_t> max_iterations = {};
  // Multiplies by a symmetric, positive definite matrix that is near the inverse. It gets a tensor like b if that is
  // one tensor, and otherwise the vector of all the elements.
  std::function<Tensor(const Tensor&)> preconditioner = {};
  // If false, a failure gives the last iterate, and not an error.
  bool require_convergence = true;
};

namespace internal {
Solution<TensorList> FlatConjugateGradient(FlatFunction product, absl::Span<const Tensor> b,
                                           const ConjugateGradientOptions& options);
}  // namespace internal

// The x for which product(x) is b. Both are trees of f32 or f64 tensors. `product` must be linear, symmetric and
// positive definite.
template <class F, class Tree>
Solution<Tree> ConjugateGradient(const F& product, const Tree& b, const ConjugateGradientOptions& options = {}) {
  const internal::Flattened flat(product, b);
  return internal::SolutionLike(b, internal::FlatConjugateGradient(flat, flat.inputs(), options));
}

}  // namespace spool
