// The iterative linear-quadratic regulator (Li and Todorov, 2004), for one control and a goal at the origin.
#pragma once

#include <spool/spool.h>

#include <functional>

// From a state [n] and a control [] to the next state.
using Dynamics = std::function<spool::Tensor(const spool::Tensor& state, const spool::Tensor& control)>;

// At step t in the state x, the control is controls[t] + gains[t] . (x - states[t]).
struct Plan {
  // [steps + 1, n], [steps] and [steps, n].
  spool::Tensor states;
  spool::Tensor controls;
  spool::Tensor gains;

  auto Fields() { return std::tie(states, controls, gains); }
};

// What happens when `plan` is followed from its first state, with `extra` [steps] added to its controls.
Plan Follow(const Dynamics& dynamics, const Plan& plan, const spool::Tensor& extra);

// One iteration, which gives a plan that costs no more than following `plan` does.
Plan Improve(const Dynamics& dynamics, const Plan& plan);
