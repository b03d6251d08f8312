// What the iterative solvers share: when to stop, and the derivatives of what they found.
#pragma once

#include <spool/solvers/iteration/closed_function.h>
#include <spool/solvers/solution.h>

#include <functional>
#include <optional>

namespace spool::internal {

// A vector function of the unknowns and the parameters. It must capture no tensor that a transform tracks.
using Equations = std::function<Tensor(const Tensor& x, TensorSpan parameters)>;
// Gives the u for which J^T u is g, where J is the Jacobian of the equations with respect to x.
using AdjointSolver = std::function<Tensor(const Tensor& x, TensorSpan parameters, const Tensor& g)>;

// `x`, at which the equations are zero, as a function of the parameters.
Tensor AsImplicitFunction(const Tensor& x, TensorSpan parameters, Equations equations, AdjointSolver solve);

// Forms the Jacobian and factors it. Its errors name `function`.
AdjointSolver DirectAdjointSolver(const char* function, Equations equations, std::optional<bool> sparse);

double ToleranceOr(std::optional<double> tolerance, DType dtype);

// Whether `step` changes no element of `x` by more than that fraction. One that tends to 0 is held against its start.
Tensor IsNegligible(const Tensor& step, const Tensor& x, const Tensor& start, double tolerance);

// solution.x, or an error that says how far the solver got.
Tensor ConvergedX(const Solution<Tensor>& solution);

// With x as tensors of these shapes. If `call` has failed, or x has, every part carries that error.
Solution<TensorList> Unravelled(PublicCall& call, const Solution<Tensor>& solution, const Specs& specs);

}  // namespace spool::internal
