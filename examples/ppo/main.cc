// Learns to balance a pole by proximal policy optimisation (Schulman and others, 2017). Several threads play with the
// same weights, and then one thread learns from what they saw.
#include <spool/spool.h>

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <optional>
#include <thread>
#include <vector>

#include "cart_pole.h"
#include "command_line.h"

ABSL_FLAG(uint64_t, seed, 0, "seeds the weights, the actions and the simulators");
ABSL_FLAG(int, actors, 4, "threads that play");
ABSL_FLAG(int, rounds, 100, "rounds of playing and learning");
ABSL_FLAG(std::string, log, "", "a folder for a TensorBoard log");

namespace {

namespace nn = spool::nn;
using spool::DType;
using spool::Tensor;

constexpr int64_t kGamesOfAnActor = 4;
constexpr int64_t kStepsOfARound = 128;
constexpr int64_t kBatchSize = 256;
constexpr int kEpochs = 6;
constexpr double kDiscount = 0.99;
constexpr double kTraceDecay = 0.95;
constexpr double kClip = 0.2;
// Rewards are scaled, so that values lie between 0 and 1.
constexpr double kReward = 1 - kDiscount;

nn::Sequential Mlp(int64_t outputs, spool::Generator& rng) {
  return {nn::Linear(CartPole::kObservations, 64, rng), spool::Tanh, nn::Linear(64, 64, rng), spool::Tanh,
          nn::Linear(64, outputs, rng)};
}

struct Agent {
  Tensor Value(const Tensor& observations) const { return Squeeze(critic(observations), -1); }

  void Visit(nn::Visitor& visit) {
    visit("policy", policy);
    visit("critic", critic);
  }

  nn::Sequential policy;
  nn::Sequential critic;
};

// Each has a row for each step of each game.
struct Experience {
  Tensor observations;
  Tensor actions;
  Tensor log_probs;
  Tensor advantages;
  Tensor returns;

  auto Fields() { return std::tie(observations, actions, log_probs, advantages, returns); }
};

Tensor Observe(const std::vector<CartPole>& games) {
  std::vector<float> values;
  for (const CartPole& game : games) values.insert(values.end(), game.observation().begin(), game.observation().end());
  return spool::CopyOf(values, {std::ssize(games), CartPole::kObservations});
}

std::vector<CartPole> NewGames(int64_t count, spool::Generator& rng) {
  const auto seeds = RandomInteger(count, 0, INT64_MAX, rng).ToVector<int64_t>().value_or(std::vector<int64_t>(count));
  return {seeds.begin(), seeds.end()};
}

// It has its own games and generator, so a run does not depend on how the threads are scheduled.
class Actor {
 public:
  explicit Actor(spool::Generator& rng)
      : games_(NewGames(kGamesOfAnActor, rng)),
        rng_(RandomInteger({}, 0, INT64_MAX, rng).Item<int64_t>().value_or(0)) {}

  Experience Play(const Agent& agent) {
    std::vector<Tensor> observations;
    std::vector<Tensor> successors;
    std::vector<Tensor> actions;
    std::vector<float> alive;
    std::vector<float> continues;
    for (int64_t step = 0; step < kStepsOfARound; ++step) {
      observations.push_back(Observe(games_));
      actions.push_back(nn::Categorical(agent.policy(observations.back())).Sample(rng_));
      // An error stays in the actions, and comes out of the step that learns from them.
      const auto chosen = actions.back().ToVector<int64_t>().value_or(std::vector<int64_t>(games_.size()));
      for (size_t i = 0; i < games_.size(); ++i) games_[i].Step(chosen[i]);
      successors.push_back(Observe(games_));
      for (CartPole& game : games_) {
        alive.push_back(game.fallen() ? 0 : 1);
        continues.push_back(game.done() ? 0 : 1);
        if (!game.done()) continue;
        finished.push_back(game.steps());
        game.Reset();
      }
    }

    // Generalised advantage estimation. A game that only ran out of time is worth its last state's value.
    const spool::Shape shape{kStepsOfARound, kGamesOfAnActor};
    const Tensor seen = Stack(observations);
    const Tensor values = agent.Value(seen);
    std::vector<Tensor> advantages =
        Unstack(kReward + kDiscount * spool::CopyOf(alive, shape) * agent.Value(Stack(successors)) - values);
    const Tensor carried = kDiscount * kTraceDecay * spool::CopyOf(continues, shape);
    for (int64_t step = std::ssize(advantages) - 2; step >= 0; --step)
      advantages[step] += Select(carried, 0, step) * advantages[step + 1];

    Experience experience{seen, Stack(actions), nn::Categorical(agent.policy(seen)).LogProb(Stack(actions)),
                          Stack(advantages), Stack(advantages) + values};
    spool::ForEachTensor(experience, [](Tensor& column) { column = Flatten(column, 0, 1); });
    return experience;
  }

  // The returns of the games that have ended.
  std::vector<int> finished;

 private:
  std::vector<CartPole> games_;
  spool::Generator rng_;
};

Experience PlayTogether(std::vector<Actor>& actors, const Agent& agent) {
  std::vector<Experience> parts(actors.size());
  {
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < actors.size(); ++i) {
      threads.emplace_back([&, i, device = spool::CurrentContext().DefaultDevice()] {
        const spool::DeviceScope scope(device);
        parts[i] = actors[i].Play(agent);
      });
    }
  }
  const auto join = [&](Tensor Experience::*column) {
    std::vector<Tensor> pieces;
    for (const Experience& part : parts) pieces.push_back(part.*column);
    return Concat(pieces);
  };
  return {join(&Experience::observations), join(&Experience::actions), join(&Experience::log_probs),
          join(&Experience::advantages), join(&Experience::returns)};
}

Tensor Loss(const Agent& agent, const Experience& batch) {
  const nn::Categorical policy(agent.policy(batch.observations));
  const Tensor advantages = (batch.advantages - Mean(batch.advantages)) / (Std(batch.advantages) + 1e-8);
  const Tensor ratio = Exp(policy.LogProb(batch.actions) - batch.log_probs);
  const Tensor gain = Mean(Minimum(ratio * advantages, Clip(ratio, 1 - kClip, 1 + kClip) * advantages));
  return 10 * MseLoss(agent.Value(batch.observations), batch.returns) - gain - 0.01 * Mean(policy.Entropy());
}

// With the likeliest action at each step.
absl::StatusOr<double> MeanReturn(const Agent& agent, std::vector<CartPole> games) {
  double total = 0;
  const auto count = static_cast<double>(games.size());
  while (!games.empty()) {
    const absl::StatusOr<std::vector<int64_t>> actions = ArgMax(agent.policy(Observe(games)), 1).ToVector<int64_t>();
    RETURN_IF_ERROR(actions.status());
    for (size_t i = 0; i < games.size(); ++i) games[i].Step((*actions)[i]);
    total += static_cast<double>(games.size());
    std::erase_if(games, [](const CartPole& game) { return game.done(); });
  }
  return total / count;
}

absl::Status Report(int round, std::vector<Actor>& actors, const std::optional<spool::MetricsLog>& log) {
  double total = 0;
  double games = 0;
  for (Actor& actor : actors) {
    for (const int steps : std::exchange(actor.finished, {})) {
      total += steps;
      ++games;
    }
  }
  if (games == 0) return absl::OkStatus();
  absl::PrintF("round %d  games %.0f  return while exploring %.1f\n", round, games, total / games);
  return log.has_value() ? log->Add("return", round, total / games) : absl::OkStatus();
}

absl::Status Run() {
  constexpr int kMaxActors = 256;
  const int rounds = absl::GetFlag(FLAGS_rounds);
  const int actor_count = absl::GetFlag(FLAGS_actors);
  if (rounds < 1) return absl::InvalidArgumentError("--rounds must be positive");
  if (actor_count < 1 || actor_count > kMaxActors) return absl::InvalidArgumentError("--actors must be from 1 to 256");
  std::optional<spool::MetricsLog> log;
  if (!absl::GetFlag(FLAGS_log).empty()) {
    const absl::StatusOr<spool::MetricsLog> opened = spool::MetricsLog::Open(absl::GetFlag(FLAGS_log));
    RETURN_IF_ERROR(opened.status());
    log = *opened;
  }

  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  const Agent agent{Mlp(CartPole::kActions, rng), Mlp(1, rng)};
  std::vector<Actor> actors;
  while (std::ssize(actors) < actor_count) actors.emplace_back(rng);
  const int64_t steps = int64_t{rounds} * kEpochs * actor_count * kGamesOfAnActor * kStepsOfARound / kBatchSize;
  nn::Adam adam(nn::Parameters(agent), {.learning_rate = 1e-3}, {.clip_norm = 0.5, .schedule = nn::LinearDecay(steps)});
  const auto learn =
      spool::Compile([&](const Experience& batch) { return adam.Minimize([&] { return Loss(agent, batch); }); });

  for (int round = 1; round <= rounds; ++round) {
    const auto [observations, actions, log_probs, advantages, returns] = PlayTogether(actors, agent);
    for (int epoch = 0; epoch < kEpochs; ++epoch) {
      for (const auto& batch : nn::Batches({observations, actions, log_probs, advantages, returns},
                                           {.size = kBatchSize, .shuffle = &rng})) {
        RETURN_IF_ERROR(learn(Experience{batch[0], batch[1], batch[2], batch[3], batch[4]}).status());
      }
    }
    if (round % 10 == 0) RETURN_IF_ERROR(Report(round, actors, log));
  }
  const absl::StatusOr<double> mean = MeanReturn(agent, NewGames(100, rng));
  if (mean.ok()) absl::PrintF("mean return %.1f\n", *mean);
  return mean.status();
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(
      argc, argv,
      {"ppo", "Learns to balance a pole on a cart, and plays 100 new games.", {"seed", "actors", "rounds", "log"}},
      Run);
}
