// Times lifted dynamics and small graphs, each against the same work done another way. One thread, in microseconds.
#include <spool/scalar/real.h>
#include <spool/spool.h>

#include <absl/strings/str_format.h>

#include <chrono>
#include <functional>

#include "examples/ilqr/cart_pole.h"

namespace {

using spool::Compile;
using spool::DType;
using spool::Real;
using spool::Tensor;

struct Way {
  const char* name;
  std::function<Tensor()> run;
};

// The ways take turns, and each keeps its best round. The ratios are to the first.
bool Race(const char* title, const std::vector<Way>& ways) {
  constexpr int kRounds = 50;
  constexpr std::chrono::milliseconds kRound(2);
  std::vector<double> best(ways.size(), INFINITY);
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < ways.size(); ++i) {
      if (const absl::Status status = ways[i].run().status(); !status.ok()) {
        absl::FPrintF(stderr, "%s\n", status.ToString());
        return false;
      }
      const auto start = std::chrono::steady_clock::now();
      std::chrono::duration<double, std::micro> taken{};
      int calls = 0;
      for (; taken < kRound; taken = std::chrono::steady_clock::now() - start) {
        for (const int end = 2 * calls + 1; calls < end; ++calls) ways[i].run();
      }
      best[i] = std::min(best[i], taken.count() / calls);
    }
  }
  absl::PrintF("%s\n", title);
  for (size_t i = 0; i < ways.size(); ++i)
    absl::PrintF("  %-28s %10.2f %8.2fx\n", ways[i].name, best[i], best[i] / best[0]);
  return true;
}

constexpr CartPole kCartPole;

const auto& LiftedStep() {
  static const auto step =
      spool::Lift([](const Eigen::Vector4<Real>& state, Real force) { return kCartPole.Step(state, force); });
  return step;
}

bool Rollout() {
  const Tensor start = spool::Constant({0.0, 3.0, 0.0, 0.0});
  const Tensor forces = Sin(spool::Arange(500, DType::kF64));
  const std::vector<double> plain_forces = forces.ToVector<double>().value();
  const auto plain = [&] {
    Eigen::Vector4d state(0, 3, 0, 0);
    for (const double force : plain_forces) state = kCartPole.Step(state, force);
    return spool::Scalar(state.squaredNorm());
  };
  const auto cost = [](const Tensor& first, const Tensor& all) {
    const auto step = [](const Tensor& state, const Tensor& force) {
      return std::pair(LiftedStep()(state, force), state);
    };
    return Sum(Square(Scan(step, first, all).first));
  };
  const auto calling = [&](auto f) { return [f, &start, &forces] { return f(start, forces); }; };
  return Race("500 Runge-Kutta steps through Scan",
              {{"plain doubles", plain},
               {"eager", calling(cost)},
               {"compiled", calling(Compile(cost))},
               {"native", calling(Compile(cost, {.native = true}))},
               {"gradient, eager", calling(spool::Grad<1>(cost))},
               {"gradient, compiled", calling(Compile(spool::Grad<1>(cost)))},
               {"gradient, native", calling(Compile(spool::Grad<1>(cost), {.native = true}))}});
}

bool Batch() {
  const Tensor states = Reshape(Sin(spool::Arange(4000, DType::kF64)), {1000, 4});
  const Tensor forces = Cos(spool::Arange(1000, DType::kF64));
  const auto one = Compile(Jacobian(LiftedStep()));
  const auto all = Compile(Vmap(Jacobian(LiftedStep())));
  const std::vector<Tensor> rows = Unstack(states);
  const Tensor force = spool::Scalar(1.0);
  const auto one_by_one = [&] {
    Tensor last;
    for (const Tensor& row : rows) last = one(row, force);
    return last;
  };
  return Race("1,000 Jacobians of one step, compiled",
              {{"one at a time", one_by_one}, {"across lanes", [&] { return all(states, forces); }}});
}

bool Recording() {
  constexpr int kSteps = 5000;
  const auto horner = []<class T>(T x) {
    T sum = x;
    for (int i = 0; i < kSteps; ++i) sum = sum * x + x;
    return sum;
  };
  const auto lifted = spool::Lift([&](Real x) { return horner(x); });
  const Tensor x = spool::Scalar(0.5);
  return Race("10,000 dependent ops, eagerly",
              {{"plain doubles", [&] { return spool::Scalar(horner(x.Item<double>().value())); }},
               {"lifted", [&] { return lifted(x); }},
               {"lifted, with its gradient", [&] { return Grad(lifted)(x); }}});
}

// A pendulum, written with tensors.
bool SmallTensors() {
  const auto step = [](const Tensor& state, const Tensor& torque) {
    const std::vector<Tensor> parts = Unstack(state);
    const Tensor rate = parts[1] + 0.01 * (torque - 9.81 * Sin(parts[0]) - 0.1 * parts[1]);
    return std::pair(spool::Stack({parts[0] + 0.01 * rate, rate}), Square(rate));
  };
  const auto gradient = spool::Grad<1>(
      [&](const Tensor& start, const Tensor& torques) { return Sum(Scan(step, start, torques).second); });
  const auto jacobian =
      spool::Jacobian([&](const Tensor& state, const Tensor& torque) { return step(state, torque).first; });
  const Tensor start = spool::Constant({1.0F, 0.0F});
  const auto race = [&](const char* title, const auto& f, const Tensor& torques) {
    const auto kernels = Compile(f, {.passes = {.scalarize = false}});
    const auto registers = Compile(f);
    return Race(title, {{"by kernels", [&] { return kernels(start, torques); }},
                        {"on registers", [&] { return registers(start, torques); }}});
  };
  return race("The Jacobian of a step on small tensors, compiled", jacobian, spool::Scalar(1.0F)) &&
         race("The gradient of 500 such steps, compiled", gradient, Sin(spool::Arange(500, DType::kF32)));
}

}  // namespace

int main() {
  spool::CpuContext cpu({.threads = 1});
  const spool::ContextScope scope(cpu);
  return Rollout() && Batch() && Recording() && SmallTensors() ? 0 : 1;
}
