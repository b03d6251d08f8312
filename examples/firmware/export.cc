// Writes a policy that balances a pendulum, and the step that trains it as it runs, as C for a microcontroller. Then it
// does here what main.c does there, and prints the same lines.
#include <spool/scalar/real.h>
#include <spool/spool.h>

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include "command_line.h"
#include "schedule.h"

ABSL_FLAG(std::string, output, "policy.c", "the C file to write, with its header beside it");

namespace {

namespace nn = spool::nn;
using spool::Real;
using spool::Tensor;

// The state is the angle from upright and its rate.
template <class T>
Eigen::Vector2<T> Swing(const Eigen::Vector2<T>& state, const T& torque) {
  constexpr double kSeconds = 0.05;
  using std::sin;
  const T rate = state[1] + kSeconds * (9.81 * sin(state[0]) - 0.1 * state[1] + torque);
  return {state[0] + kSeconds * rate, rate};
}

absl::Status Run() {
  constexpr int64_t kHorizon = 10;
  spool::Generator rng(0);
  const nn::Sequential net{nn::Linear(2, 16, rng), spool::Tanh, nn::Linear(16, 16, rng), spool::Tanh,
                           nn::Linear(16, 1, rng)};
  nn::Adam adam(nn::Parameters(net), {.learning_rate = 0.003, .eps = 1e-4});

  const auto swing = spool::Lift(Swing<Real>);
  const auto act = [&](const Tensor& state) { return 20 * Tanh(Reshape(net(state), {})); };
  // Imagines the next half second, and lowers the cost of that.
  const auto learn = [&](const Tensor& start) {
    const auto step = [&](const Tensor& state, const Tensor&) {
      const Tensor next = swing(state, act(state));
      return std::pair(next, Sum(Square(next) * spool::Constant({1.0F, 0.05F})));
    };
    return adam.Minimize([&] { return Mean(Scan(step, start, spool::Arange(kHorizon)).second); });
  };
  const auto drop = [&] { return RandomUniform(2, rng, {.low = -0.8, .high = 0.8}); };

  // A real board has sensors and a motor in place of the last two.
  const Tensor state = spool::Zeros(2);
  std::vector<spool::ExportedFunction> functions;
  for (const auto& [name, graph] : {std::pair("act", TraceGraph(act, state)),
                                    {"learn", TraceGraph(learn, state)},
                                    {"swing", TraceGraph(swing, state, spool::Zeros({}))},
                                    {"drop", spool::TraceGraph(drop)}}) {
    RETURN_IF_ERROR(graph.status());
    functions.push_back({name, *graph});
  }
  RETURN_IF_ERROR(ExportC(functions, absl::GetFlag(FLAGS_output), {.name = "policy"}));

  for (int episode = 1; episode <= kEpisodes; ++episode) {
    Tensor now = drop();
    Tensor loss = spool::Zeros({});
    for (int step = 0; step < kStepsOfAnEpisode; ++step) {
      loss += learn(now) / int{kStepsOfAnEpisode};
      now = swing(now, act(now));
    }
    const absl::StatusOr<std::vector<int64_t>> millionths =
        (1e6 * spool::Stack({loss, Select(now, 0, 0)})).ToVector<int64_t>();
    RETURN_IF_ERROR(millionths.status());
    absl::PrintF("episode %d loss %d angle %d\n", episode, (*millionths)[0], (*millionths)[1]);
  }
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(
      argc, argv,
      {"firmware", "Writes a policy and its training step as C, and prints what they should do.", {"output"}}, Run);
}
