// Swings up a cart and pole. The planner's model is wrong about the masses and knows of no friction, so a network
// learns what it misses from each run of the real system.
#include <spool/scalar/real.h>
#include <spool/spool.h>

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <numbers>

#include "cart_pole.h"
#include "command_line.h"
#include "drawing.h"
#include "planner.h"

ABSL_FLAG(int, rounds, 5, "rounds of planning, running and learning");
ABSL_FLAG(uint64_t, seed, 0, "seeds the weights and the exploration");
ABSL_FLAG(std::string, picture, "swing_up.svg", "where to draw the first run and the last");

namespace {

namespace nn = spool::nn;
using spool::DType;
using spool::Real;
using spool::Tensor;

constexpr int64_t kSteps = 60;
constexpr int kIterations = 150;
constexpr int kNoisyRuns = 4;
constexpr int kTrainingSteps = 1500;
constexpr CartPole kModel;
constexpr CartPole kRealSystem{
    .cart_mass = 1.3, .pole_mass = 0.2, .half_length = 0.55, .cart_drag = 0.8, .pole_drag = 0.25};

Dynamics DynamicsOf(const CartPole& system) {
  return spool::Lift([system](const Eigen::Vector4<Real>& state, Real force) { return system.Step(state, force); });
}

// What the network adds to the model's next state.
Tensor Residual(const nn::Sequential& net, const Tensor& state, const Tensor& force) {
  const std::vector<Tensor> parts = Unstack(state);
  return 0.1 * net(spool::Stack({Sin(parts[1]), Cos(parts[1]), parts[2] / 3, parts[3] / 6, force / 10}));
}

absl::Status Run() {
  const int rounds = absl::GetFlag(FLAGS_rounds);
  if (rounds < 1) return absl::InvalidArgumentError("--rounds must be positive");
  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  // The residual starts out as zero.
  const nn::Linear last(spool::Variable(spool::Zeros({4, 32}, DType::kF64)),
                        spool::Variable(spool::Zeros(4, DType::kF64)));
  const nn::Sequential net{nn::Linear(5, 32, rng, {.dtype = DType::kF64}), spool::Tanh, last};
  // At a constant rate, a round would end wherever Adam's last swing had left the weights.
  const auto in_each_round = [decay = nn::CosineDecay(kTrainingSteps)](const Tensor& steps) {
    return decay(Remainder(steps, kTrainingSteps));
  };
  nn::Adam adam(nn::Parameters(net), {.learning_rate = 0.01}, {.schedule = in_each_round});

  const Dynamics physics = DynamicsOf(kModel);
  const Dynamics real = DynamicsOf(kRealSystem);
  const Dynamics model = [&](const Tensor& state, const Tensor& force) {
    return physics(state, force) + Residual(net, state, force);
  };
  const auto improve = spool::Compile([&](const Plan& plan) { return Improve(model, plan); });
  const auto run = spool::Compile([&](const Plan& plan, double noise) {
    return Follow(real, plan, RandomNormal(kSteps, rng, {.stddev = noise, .dtype = DType::kF64}));
  });
  const auto train = spool::Compile([&](const Tensor& states, const Tensor& forces, const Tensor& next) {
    return adam.Minimize([&] { return MseLoss(spool::Vmap(model)(states, forces), next); });
  });

  const Tensor hanging = spool::Constant({0.0, std::numbers::pi, 0.0, 0.0});
  Plan plan{BroadcastTo(hanging, {kSteps + 1, 4}), spool::Full(kSteps, 0.1, DType::kF64),
            spool::Zeros({kSteps, 4}, DType::kF64)};
  std::vector<Tensor> states, forces, next;
  std::vector<LabelledRun> drawn;
  double miss = 0;
  for (int round = 1; round <= rounds; ++round) {
    for (int i = 0; i < kIterations; ++i) plan = improve(plan);
    const Tensor result = run(plan, 0.0).states;
    const absl::StatusOr<double> distance = Norm(Select(result, 0, -1)).Item<double>();
    RETURN_IF_ERROR(distance.status());
    miss = *distance;
    absl::PrintF("round %d  strays %.3f from the plan, and ends %.3f from the goal\n", round,
                 Max(Abs(result - plan.states)).Item<double>().value_or(NAN), miss);
    if (round == 1 || round == rounds)
      drawn.push_back({absl::StrFormat("Round %d: ends %.3f from the goal", round, miss), result});
    if (round == rounds) break;

    for (int i = 0; i < kNoisyRuns; ++i) {
      const Plan seen = run(plan, 2.0);
      states.push_back(Slice(seen.states, 0, 0, kSteps));
      forces.push_back(seen.controls);
      next.push_back(Slice(seen.states, 0, 1, kSteps + 1));
    }
    const std::tuple data(Concat(states), Concat(forces), Concat(next));
    for (int step = 0; step < kTrainingSteps; ++step) RETURN_IF_ERROR(std::apply(train, data).status());
  }
  RETURN_IF_ERROR(DrawRuns(drawn, absl::GetFlag(FLAGS_picture)));
  absl::PrintF("%s shows the runs\nfinal distance %.4f\n", absl::GetFlag(FLAGS_picture), miss);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(
      argc, argv,
      {"ilqr", "Swings up a cart and pole, with a model that learns from its mistakes.", {"rounds", "seed", "picture"}},
      Run);
}
