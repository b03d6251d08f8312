// The linear algebra that the solvers do with a Jacobian, whether it is dense or sparse.
#pragma once

#include <spool/solvers/iteration/closed_function.h>

#include <functional>
#include <memory>
#include <optional>

namespace spool::internal {

// How the Jacobians of one function are stored: each is a tensor, [m, n] or the vector of its entries. Every method can
// be traced.
class JacobianForm {
 public:
  // `sparse` is the option of LeastSquares. Null if `call` fails.
  static std::unique_ptr<JacobianForm> For(PublicCall& call, const ClosedFunction& f, std::optional<bool> sparse);
  virtual ~JacobianForm() = default;

  virtual Tensor At(const ClosedFunction& f, const Tensor& x) const = 0;

  virtual Tensor Times(const Tensor& j, const Tensor& v) const = 0;
  virtual Tensor TransposedTimes(const Tensor& j, const Tensor& v) const = 0;
  virtual Tensor ScaleColumns(const Tensor& j, const Tensor& factors) const = 0;
  virtual Tensor ColumnNorms(const Tensor& j) const = 0;

  // For a square one. If it is singular, these give what is not finite.
  virtual Tensor Solve(const Tensor& j, const Tensor& b) const = 0;
  virtual Tensor SolveTransposed(const Tensor& j, const Tensor& b) const = 0;

  // Maps r to the x for which |J x - r|^2 + damping |x|^2 is least. It refers to this form.
  virtual std::function<Tensor(const Tensor&)> DampedSolver(const Tensor& j, const Tensor& damping) const = 0;
  // Whether the calls of such a solver share one factorisation.
  virtual bool keeps_factors() const = 0;
};

}  // namespace spool::internal
