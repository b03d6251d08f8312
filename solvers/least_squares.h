// Nonlinear least squares. solution.h says what holds for all the solvers.
#pragma once

#include <spool/solvers/solution.h>

#include <cstdint>
#include <optional>

namespace spool {

// What the square s of a residual, in units of the loss's scale, is replaced by.
enum class RobustLoss : uint8_t {
  kNone,
  kHuber,   // s up to 1, and 2 sqrt(s) - 1 beyond.
  kSoftL1,  // 2 (sqrt(1 + s) - 1).
  kCauchy,  // log(1 + s).
};

struct LeastSquaresOptions {
  // It ends when a step changes no unknown by more than this fraction, or cannot lower the cost by more than rounding.
  // The default is 1e-10 for f64, and 1e-5 for f32.
  std::optional<double> tolerance = {};
  // It ends unconverged after so many.
  int64_t max_iterations = 1000;
  // Each broadcasts to the unknowns if they are one tensor, and otherwise to the vector of all their elements. An
  // infinity is no bound. The residuals are never computed outside them.
  Tensor lower = {};
  Tensor upper = {};
  // What takes the place of the square for large residuals, and the size from which it does.
  RobustLoss loss = RobustLoss::kNone;
  double loss_scale = 1;
  // The loss takes the sum of the squares of this many consecutive residuals, such as the two of a point in a picture.
  int64_t block_size = 1;
  // Whether the solution is to have the covariance of the unknowns.
  bool covariance = false;
  // Whether to keep the Jacobian as a sparse matrix. By default it is if there are 200 unknowns or more, and at most a
  // tenth of it is filled.
  std::optional<bool> sparse = {};
  // If false, a failure gives the last iterate, and not an error.
  bool require_convergence = true;
};

// What LeastSquares gives.
template <class Tree>
struct LeastSquaresSolution : Solution<Tree> {
  // [n, n] over the elements of the unknowns, if it was asked for: the inverse of J^T J, times the variance of the m
  // residuals, residual_norm^2 / (m - n). It takes no account of bounds. Otherwise it is [0, 0].
  Tensor covariance;

  auto Fields() { return std::tuple_cat(Solution<Tree>::Fields(), std::tie(covariance)); }
};

namespace internal {
LeastSquaresSolution<TensorList> FlatLeastSquares(FlatFunction residuals, absl::Span<const Tensor> start,
                                                  const LeastSquaresOptions& options);
}  // namespace internal

// The x near `start` for which the sum of the squares of residuals(x) is least, by the Levenberg-Marquardt method. Both
// are trees of f32 or f64 tensors. With a robust loss, residual_norm is the root of the sum of the losses.
template <class F, class Tree>
LeastSquaresSolution<Tree> LeastSquares(const F& residuals, const Tree& start,
                                        const LeastSquaresOptions& options = {}) {
  const internal::Flattened flat(residuals, start);
  const auto solution = internal::FlatLeastSquares(flat, flat.inputs(), options);
  return {internal::SolutionLike(start, solution), solution.covariance};
}

}  // namespace spool
