// A cart and pole, written as a simulator's author would: templates on the scalar, with no word of Spool.
#pragma once

#include <Eigen/Core>

#include <cmath>

// The state is the cart's position, the pole's angle from upright, and their rates. The pole is a uniform rod.
struct CartPole {
  static constexpr double kSecondsOfAStep = 0.04;

  template <class T>
  Eigen::Vector4<T> Rate(const Eigen::Vector4<T>& state, const T& force) const {
    using std::cos, std::sin;
    const double mass = cart_mass + pole_mass;
    const T sine = sin(state[1]);
    const T cosine = cos(state[1]);
    const T push = (force - cart_drag * state[2] + pole_mass * half_length * state[3] * state[3] * sine) / mass;
    const T turn = (9.81 * sine - cosine * push - pole_drag * state[3]) /
                   (half_length * (4.0 / 3 - pole_mass / mass * cosine * cosine));
    return {state[2], state[3], push - pole_mass * half_length / mass * turn * cosine, turn};
  }

  // One step of the classical Runge-Kutta method.
  template <class T>
  Eigen::Vector4<T> Step(const Eigen::Vector4<T>& state, const T& force) const {
    constexpr double kStep = kSecondsOfAStep;
    const Eigen::Vector4<T> a = Rate<T>(state, force);
    const Eigen::Vector4<T> b = Rate<T>(state + kStep / 2 * a, force);
    const Eigen::Vector4<T> c = Rate<T>(state + kStep / 2 * b, force);
    const Eigen::Vector4<T> d = Rate<T>(state + kStep * c, force);
    return state + kStep / 6 * (a + 2 * b + 2 * c + d);
  }

  double cart_mass = 1;
  double pole_mass = 0.1;
  double half_length = 0.5;
  double cart_drag = 0;
  double pole_drag = 0;
};
