#include "planner.h"

namespace {

using spool::Tensor;

// The weights of the squares in the cost.
constexpr double kControlWeight = 0.01;
constexpr double kStateWeight = 0.02;
constexpr double kFinalWeight = 200;

Tensor AllButLast(const Tensor& states) { return Slice(states, 0, 0, -1); }

Tensor Cost(const Plan& plan) {
  return kControlWeight * Sum(Square(plan.controls)) + kStateWeight * Sum(Square(AllButLast(plan.states))) +
         kFinalWeight * Sum(Square(Select(plan.states, 0, -1)));
}

Tensor OuterProduct(const Tensor& a, const Tensor& b) { return Unsqueeze(a, 1) * b; }

// Riccati's recursion along the plan. Gives the best change to each control, and the gains.
std::pair<Tensor, Tensor> Corrections(const Dynamics& dynamics, const Plan& plan) {
  const Tensor states = AllButLast(plan.states);
  const auto [by_state, by_control] = spool::Vmap(spool::Jacobian<0, 1>(dynamics))(states, plan.controls);
  const Tensor identity = spool::Eye(states.dim(1), states.dtype());
  // It carries the gradient and the Hessian of half the cost from here on.
  const auto step = [&](const std::pair<Tensor, Tensor>& value, const std::array<Tensor, 4>& entry) {
    const auto& [gradient, hessian] = value;
    const auto& [x, u, a, b] = entry;
    const Tensor q_u = kControlWeight * u + MatMul(gradient, b);
    const Tensor q_ux = MatMul(MatMul(b, hessian), a);
    const Tensor q_uu = kControlWeight + MatMul(MatMul(b, hessian), b);
    const Tensor change = -q_u / q_uu;
    const Tensor gain = -q_ux / q_uu;
    const Tensor next = kStateWeight * identity + MatMul(MatMul(Transpose(a), hessian), a) + OuterProduct(q_ux, gain);
    return std::pair(std::pair(kStateWeight * x + MatMul(gradient, a) + q_ux * change, (next + Transpose(next)) / 2),
                     std::pair(change, gain));
  };
  const std::pair last(kFinalWeight * Select(plan.states, 0, -1), kFinalWeight * identity);
  return Scan(step, last, std::array{states, plan.controls, by_state, by_control}, {.reverse = true}).second;
}

}  // namespace

Plan Follow(const Dynamics& dynamics, const Plan& plan, const Tensor& extra) {
  const auto step = [&](const Tensor& state, const std::array<Tensor, 3>& entry) {
    const auto& [planned, control, gain] = entry;
    const Tensor applied = control + Sum(gain * (state - planned));
    return std::pair(dynamics(state, applied), std::pair(state, applied));
  };
  const auto [last, history] =
      Scan(step, Select(plan.states, 0, 0), std::array{AllButLast(plan.states), plan.controls + extra, plan.gains});
  return {spool::Concat({history.first, Unsqueeze(last, 0)}), history.second, plan.gains};
}

// The line search tries all its step sizes at once.
Plan Improve(const Dynamics& dynamics, const Plan& plan) {
  Plan linearized = Follow(dynamics, plan, ZerosLike(plan.controls));
  Tensor changes;
  std::tie(changes, linearized.gains) = Corrections(dynamics, linearized);
  const Tensor sizes = spool::Constant({1.0, 0.5, 0.25, 0.1, 0.03, 0.01, 0.001, 0.0});
  Plan trials = spool::Vmap([&](const Tensor& size) { return Follow(dynamics, linearized, size * changes); })(sizes);
  const Tensor costs = spool::Vmap(Cost)(trials);
  const Tensor best = ArgMin(Where(IsNan(costs), INFINITY, costs), 0);
  spool::ForEachTensor(trials, [&](Tensor& all) { all = Take(all, best); });
  return trials;
}
