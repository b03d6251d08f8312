// The cart and pole of Barto, Sutton and Anderson (1983), with the constants and limits of Gymnasium's CartPole-v1.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>

class CartPole {
 public:
  static constexpr int kObservations = 4;
  static constexpr int kActions = 2;
  static constexpr int kMaxSteps = 500;

  explicit CartPole(uint64_t seed) : random_(seed) { Reset(); }

  void Reset() {
    for (double& value : state_) value = 0.1 * std::ldexp(static_cast<double>(random_() >> 11), -53) - 0.05;
    steps_ = 0;
  }

  // Pushes the cart left for action 0, and right for 1. Each step earns 1.
  void Step(int64_t action) {
    constexpr double kGravity = 9.8;
    constexpr double kPoleMass = 0.1;
    constexpr double kMass = 1 + kPoleMass;
    constexpr double kHalfLength = 0.5;
    constexpr double kForce = 10;
    constexpr double kSeconds = 0.02;
    const auto [position, velocity, angle, spin] = state_;
    const double cosine = std::cos(angle);
    const double push =
        ((action == 1 ? kForce : -kForce) + kPoleMass * kHalfLength * spin * spin * std::sin(angle)) / kMass;
    const double turning =
        (kGravity * std::sin(angle) - cosine * push) / (kHalfLength * (4.0 / 3 - kPoleMass * cosine * cosine / kMass));
    const double acceleration = push - kPoleMass * kHalfLength * turning * cosine / kMass;
    state_ = {position + kSeconds * velocity, velocity + kSeconds * acceleration, angle + kSeconds * spin,
              spin + kSeconds * turning};
    ++steps_;
  }

  const std::array<double, kObservations>& observation() const { return state_; }
  int steps() const { return steps_; }
  bool fallen() const { return std::abs(state_[0]) > 2.4 || std::abs(state_[2]) > 12 * std::numbers::pi / 180; }
  bool done() const { return fallen() || steps_ >= kMaxSteps; }

 private:
  std::mt19937_64 random_;
  std::array<double, kObservations> state_ = {};
  int steps_ = 0;
};
