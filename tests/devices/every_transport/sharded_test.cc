// Optimizers whose state is sharded, and layers that look across the ranks.
#include <filesystem>

#include "tests/devices/ranks.h"

namespace spool {
namespace {

using MakeOptimizer = std::function<std::unique_ptr<nn::Optimizer>(std::vector<Variable>, nn::StepOptions)>;

std::string PathOfFirstRank(const Communicator& ranks, std::string_view name) {
  return ranks.rank() == 0 ? TemporaryPath(name) : "unused";
}

TEST(ShardedStateTest, HoldsAShareOfAdamsMomentsAndReachesTheWeightsOfOneRank) {
  const Tensor alone = WeightsOfOneRank(12);
  OnEachRank([&](const Communicator& ranks) {
    for (const bool compiled : {false, true}) {
      Lesson lesson(0, ranks, 24, /*shard_state=*/true);
      EXPECT_TRUE(Succeeds(lesson.Train(12, compiled)));
      EXPECT_TRUE(Matches(lesson.Weights(), alone, 1e-5));
      int64_t held = 0;
      for (const auto& [name, variable] : nn::NamedVariables(lesson.adam))
        held += name.ends_with("exp_avg") ? variable.shape().Product() : 0;
      EXPECT_GE(held * ranks.size(), alone.size());
      EXPECT_LT(held, alone.size() / ranks.size() + 6);
    }
  });
}

TEST(ShardedStateTest, FollowsEachRuleAndOptionAsWholeStateDoes) {
  const MakeOptimizer rules[] = {
      [](auto all, auto step) {
        return std::make_unique<nn::AdamW>(all, nn::AdamWOptions{.learning_rate = 0.1}, step);
      },
      [](auto all, auto step) {
        return std::make_unique<nn::Sgd>(
            all, nn::SgdOptions{.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1}, step);
      },
      [](auto all, auto step) {
        return std::make_unique<nn::RmsProp>(all, nn::RmsPropOptions{.centered = true}, step);
      }};
  const nn::StepOptions variants[] = {{},
                                      {.bucket_bytes = 1, .accumulate = 2, .clip_value = 0.7, .clip_norm = 1},
                                      {.loss_scaling = nn::LossScaling{.initial = 4}}};
  OnEachRank([&](const Communicator& ranks) {
    const auto train = [&](const MakeOptimizer& make, nn::StepOptions options, bool sharded) {
      // Sizes that no number of ranks divides, that are less than it, and of several dtypes. The last is not reached.
      const std::vector<Variable> all = {Variable(Sample({7, 5})), Variable(Sample({}, 1)),
                                         Variable(Sample({0, 3})), Variable(Sample(11, 2, -1, 1, DType::kBF16)),
                                         Variable(Sample(3, 3)),   Variable(Sample(5, 4))};
      all[4].SetFrozen(true);
      options.ranks = ranks;
      options.shard_state = sharded;
      const std::unique_ptr<nn::Optimizer> optimizer = make(all, options);
      for (int step = 0; step < 4; ++step) {
        // One element of one rank's gradient is not finite, and so only one shard is.
        const double spoiled = options.loss_scaling && step == 1 && ranks.rank() == 1 ? kInf : 1;
        EXPECT_TRUE(Succeeds(optimizer
                                 ->Minimize([&] {
                                   Tensor loss = spoiled * all[1];
                                   for (int i = 0; i < 5; ++i)
                                     loss += Sum(Square(Cast(all[i], DType::kF64) - 0.25 * ranks.rank()));
                                   return loss;
                                 })
                                 .status()));
      }
      std::vector<Tensor> state(all.begin(), all.end());
      state.push_back(optimizer->skipped_steps());
      return state;
    };
    for (const MakeOptimizer& make : rules) {
      for (const nn::StepOptions& options : variants)
        EXPECT_TRUE(AllMatch(train(make, options, true), train(make, options, false), 1e-6));
    }
  });
}

TEST(ShardedStateTest, RefusesABadStepOnEveryRankAndGoesOn) {
  OnEachRank([](const Communicator& ranks) {
    const Variable w(Ones(9));
    nn::Adam adam({w}, {.learning_rate = 0.5}, {.ranks = ranks, .shard_state = true});
    const auto step = [&](const Tensor& slopes) { return adam.Minimize([&] { return Sum(w * slopes); }); };
    const Tensor bad = UpdateSlice(Ones(9), {{0, 1}}, Scalar(ranks.rank() == 1 ? NAN : 1.0F));
    EXPECT_TRUE(FailsWith(step(bad), "a gradient has a NaN"));
    EXPECT_TRUE(FailsWith(Compile(step)(bad), "a gradient has a NaN"));
    EXPECT_TRUE(Matches(w, Ones(9)));
    EXPECT_TRUE(Succeeds(step(Ones(9)).status()));
    EXPECT_TRUE(Matches(w, Full(9, 0.5), 1e-6));
  });
}

TEST(ShardedStateTest, SavesWhatAnyNumberOfRanksResumes) {
  const Tensor alone = WeightsOfOneRank(9);
  OnEachRank([&](const Communicator& ranks) {
    const std::string path = PathOfFirstRank(ranks, "sharded.safetensors");
    if (ranks.rank() == 0) {
      Lesson first(0, {});
      EXPECT_TRUE(Succeeds(first.Train(3)));
      EXPECT_TRUE(Succeeds(nn::SaveCheckpoint(first.State(), path)));
    }
    Lesson second(1, ranks, 24, /*shard_state=*/true);
    EXPECT_TRUE(FailsWith(nn::SaveCheckpoint(second.State(), path), "ranks; pass their communicator"));
    EXPECT_TRUE(Succeeds(nn::LoadCheckpoint(second.State(), path, ranks)));
    EXPECT_TRUE(Succeeds(second.Train(3)));
    EXPECT_TRUE(Succeeds(nn::SaveCheckpoint(second.State(), path, ranks)));
    if (ranks.rank() != 0) return;
    for (const int count : {1, 3, 5}) {
      OnThreads(ConnectThreads(count), [&](const Communicator& others) {
        Lesson third(2, others, 24, /*shard_state=*/count != 3);
        EXPECT_TRUE(Succeeds(nn::LoadCheckpoint(third.State(), path, others)));
        EXPECT_TRUE(Succeeds(third.Train(3)));
        EXPECT_TRUE(Matches(ToDevice(third.Weights(), alone.device()), alone, 1e-5));
      });
    }
  });
}

TEST(BatchNormOverRanksTest, TrainsAsOneRankDoesOnEvenUnevenAndEmptyShares) {
  OnEachRank([](const Communicator& ranks) {
    for (const int64_t examples : {2 * ranks.size(), 2 * ranks.size() + 1, ranks.size() - 1}) {
      const std::vector<Tensor> alone = TrainWithBatchNorm({}, examples, false, false);
      for (const bool compiled : {false, true}) {
        for (const bool weighted : {false, true})
          EXPECT_TRUE(AllMatch(TrainWithBatchNorm(ranks, examples, compiled, weighted), alone, 1e-7)) << examples;
      }
    }
  });
}

}  // namespace
}  // namespace spool
