// Initial value problems of ordinary differential equations.
#pragma once

#include <spool/transforms/flat.h>

#include <cstdint>
#include <optional>
#include <tuple>

namespace spool {

// How OdeSolve takes its steps.
enum class OdeMethod : uint8_t {
  kDormandPrince,  // Explicit, of order 5.
  kRungeKutta4,    // The classical one. It has no estimate of its error, and so needs a step size.
  kRosenbrock,     // RODAS, linearly implicit and of order 4, for stiff systems. It factors a dense Jacobian each step.
};

struct OdeOptions {
  // Choose an implicit one for a stiff problem.
  OdeMethod method = OdeMethod::kDormandPrince;
  // The error of each step is kept below absolute_tolerance + relative_tolerance * |y|. The default of the first is
  // 1e-6 for f64 and 1e-4 for f32, and that of the second is a thousandth of the first.
  std::optional<double> relative_tolerance = {};
  std::optional<double> absolute_tolerance = {};
  // If set, the steps have this length, whatever their error.
  std::optional<double> step_size = {};
  // A step that is longer than a brief event may miss it.
  std::optional<double> max_step_size = {};
  // Those that are rejected count too.
  int64_t max_steps = 100'000;
  // If false, a failure is no error, and the times that were not reached get the last state.
  bool require_convergence = true;
};

// What OdeSolve gives.
template <class Tree>
struct OdeSolution {
  // A tree like the state, whose tensors have a first axis for the times.
  Tree y;
  // These are scalars: the time that it got to as an f64, an i64 and a bool.
  Tensor reached;
  Tensor steps;
  Tensor converged;

  auto Fields() { return std::tie(y, reached, steps, converged); }
};

namespace internal {
// `rate` takes the time and then the state.
OdeSolution<TensorList> FlatOdeSolve(FlatFunction rate, absl::Span<const Tensor> initial, const Tensor& times,
                                     const OdeOptions& options);
}  // namespace internal

// Solves dy/dt = rate(t, y), where y is `initial` at the first of `times`. Those are a vector that only rises or only
// falls. They do not affect the steps, between which the solution is interpolated. The state is a tree of f32 or f64
// tensors, and t is a scalar of their dtype.
//
// `rate` is traced once, so it must not read a tensor's value, assign to a variable or draw random numbers. Derivatives
// reach `initial`, `times` and what `rate` captures. They come from a second solution, whose steps keep the error of a
// perturbation small too, so they are right even where the state itself stands still.
template <class F, class Tree>
OdeSolution<Tree> OdeSolve(const F& rate, Tree initial, const Tensor& times, const OdeOptions& options = {}) {
  const auto flat = [&](absl::Span<Tensor> leaves) {
    const Tree state = internal::Rebuilt(initial, leaves.subspan(1));
    auto result = rate(std::as_const(leaves[0]), state);
    return internal::Leaves(result);
  };
  auto solution = internal::FlatOdeSolve(flat, internal::Leaves(initial), times, options);
  return {internal::Rebuilt(initial, absl::MakeSpan(solution.y)), solution.reached, solution.steps, solution.converged};
}

}  // namespace spool
