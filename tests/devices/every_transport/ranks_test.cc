// What must hold over every transport, and for any number of ranks above one.
#include "tests/devices/ranks.h"

#include <filesystem>
#include <set>

namespace spool {
namespace {

using std::chrono::milliseconds;

// What rank `rank` brings, which any rank can work out.
Tensor Contribution(int rank, const Shape& shape, int seed = 0) { return Sample(shape, 100 * seed + rank); }

std::vector<Tensor> Contributions(const Communicator& ranks, const Shape& shape, int seed = 0) {
  std::vector<Tensor> all;
  for (int rank = 0; rank < ranks.size(); ++rank) all.push_back(Contribution(rank, shape, seed));
  return all;
}

testing::AssertionResult IsTheSameOnAllRanks(const Tensor& x, const Communicator& ranks) {
  return Matches(AllGather(Unsqueeze(x, 0), ranks), BroadcastTo(x, Shape(ranks.size()).Then(x.shape())));
}

TEST(RanksTest, ComputeEachCollective) {
  OnEachRank([](const Communicator& ranks) {
    const Shape shape = {3, 2 * ranks.size()};
    const std::vector<Tensor> all = Contributions(ranks, shape);
    const Tensor x = Scattered(all[ranks.rank()]);
    const Tensor sum = Sum(Stack(all), 0);
    EXPECT_TRUE(Matches(AllReduce(x, ranks), sum, 1e-14));
    EXPECT_TRUE(Matches(AllReduce(x, ranks, ReduceOp::kMean), sum / ranks.size(), 1e-14));
    EXPECT_TRUE(Matches(AllReduce(x, ranks, ReduceOp::kMax), Max(Stack(all), 0)));
    EXPECT_TRUE(Matches(AllReduce(x, ranks, ReduceOp::kMin), Min(Stack(all), 0)));
    EXPECT_TRUE(Matches(Broadcast(x, ranks, 1), all[1]));
    EXPECT_TRUE(Matches(AllGather(x, ranks), Concat(all)));
    EXPECT_TRUE(Matches(AllGather(x, ranks, -1), Concat(all, 1)));
    EXPECT_TRUE(Matches(ReduceScatter(x, ranks, 1), Slice(sum, 1, 2 * ranks.rank(), 2 * ranks.rank() + 2), 1e-14));
    EXPECT_TRUE(Matches(x, all[ranks.rank()]));
    EXPECT_TRUE(Succeeds(ranks.Barrier()));
    EXPECT_TRUE(Succeeds(ranks.CheckHealth()));
    EXPECT_TRUE(Succeeds(ranks.Barrier()));
  });
}

TEST(RanksTest, CarryEveryDtypeAndSize) {
  OnEachRank([](const Communicator& ranks) {
    const double n = ranks.size();
    for (const DType dtype : {DType::kU8, DType::kI32, DType::kI64, DType::kF16, DType::kBF16, DType::kF32}) {
      const Tensor x = Cast(F64({1.0 * ranks.rank(), 3}), dtype);
      EXPECT_TRUE(Matches(AllReduce(x, ranks), Cast(F64({n * (n - 1) / 2, 3 * n}), dtype)));
      EXPECT_TRUE(Matches(Broadcast(x, ranks, 1), Cast(F64({1, 3}), dtype)));
    }
    EXPECT_TRUE(Holds(AllReduce(Full({}, -2 - ranks.rank(), DType::kI32), ranks), {}, {-2 * n - n * (n - 1) / 2}));
    EXPECT_TRUE(Holds(AllReduce(Full({}, ranks.rank() == 1, DType::kBool), ranks, ReduceOp::kMax), {}, {1}));
    EXPECT_TRUE(Holds(AllReduce(F64({ranks.rank() == 1 ? kNan : 5}), ranks, ReduceOp::kMax), {1}, {kNan}));
    EXPECT_TRUE(Holds(AllGather(Zeros({0, 2}), ranks), {0, 2}, {}));
    const Tensor large = AllReduce(Cast(Contribution(ranks.rank(), 100'003), DType::kF32), ranks);
    EXPECT_TRUE(Matches(large, Cast(Sum(Stack(Contributions(ranks, 100'003)), 0), DType::kF32), 1e-6));
    EXPECT_TRUE(IsTheSameOnAllRanks(large, ranks));
  });
}

TEST(RanksTest, DifferentiateEachCollectiveAsOneProcessWould) {
  OnEachRank([](const Communicator& ranks) {
    const Shape shape = {2 * ranks.size(), 3};
    using Together = std::function<Tensor(const Tensor&)>;
    using Alone = std::function<Tensor(const std::vector<Tensor>&, int rank)>;
    const std::pair<Together, Alone> forms[] = {
        {[&](auto& x) { return AllReduce(x, ranks); }, [](auto& all, int) { return Sum(Stack(all), 0); }},
        {[&](auto& x) { return AllReduce(x, ranks, ReduceOp::kMean); },
         [](auto& all, int) { return Mean(Stack(all), 0); }},
        {[&](auto& x) { return AllReduce(x, ranks, ReduceOp::kMax); },
         [](auto& all, int) { return Max(Stack(all), 0); }},
        {[&](auto& x) { return Broadcast(x, ranks, 1); }, [](auto& all, int) { return all[1]; }},
        {[&](auto& x) { return AllGather(x, ranks, 1); }, [](auto& all, int) { return Concat(all, 1); }},
        {[&](auto& x) { return ReduceScatter(x, ranks); },
         [](auto& all, int rank) { return Slice(Sum(Stack(all), 0), 0, 2 * rank, 2 * rank + 2); }}};
    const auto score = [](const Tensor& y, int rank) { return Sum(Sin(y) * Contribution(rank, y.shape(), 1)); };
    const std::vector<Tensor> all = Contributions(ranks, shape);
    const std::vector<Tensor> directions = Contributions(ranks, shape, 2);
    const Tensor& x = all[ranks.rank()];

    for (const auto& form : forms) {
      const auto own = [&](const Tensor& at) { return score(form.first(at), ranks.rank()); };
      const auto total = [&](const std::vector<Tensor>& at) {
        Tensor sum = Zeros({}, DType::kF64);
        for (int rank = 0; rank < ranks.size(); ++rank) sum += score(form.second(at, rank), rank);
        return sum;
      };
      const Tensor want = Grad(total)(all)[ranks.rank()];
      EXPECT_TRUE(Matches(Grad(own)(x), want, 1e-12));
      EXPECT_TRUE(Matches(Compile(Grad(own))(x), want, 1e-12));
      EXPECT_TRUE(Matches(Select(Vmap(Grad(own))(Stack({x * 2, x})), 0, 1), want, 1e-12));
      EXPECT_TRUE(Matches(Jvp(Grad(own), x, directions[ranks.rank()]).tangent,
                          Jvp(Grad(total), all, directions).tangent[ranks.rank()], 1e-12));
    }
  });
}

TEST(RanksTest, RunACompiledCollectiveThatOnlyAnotherRankNeeds) {
  OnEachRank([](const Communicator& ranks) {
    const auto f = Compile([&](const Tensor& x) {
      const Tensor sum = AllReduce(F64({1, 2}), ranks);
      const Tensor later = Exp(Sin(x) + x);
      return ranks.rank() == 0 ? sum : Log(later) - Sin(x);
    });
    const double n = ranks.size();
    const Tensor want = ranks.rank() == 0 ? F64({n, 2 * n}) : F64({5, 6});
    for (int call = 0; call < 2; ++call) EXPECT_TRUE(Matches(f(F64({5, 6})), want, 1e-14));
  });
}

TEST(RanksTest, TrainAsOneProcessDoesOnTheWholeBatch) {
  OnEachRank([](const Communicator& ranks) {
    const Tensor want = WeightsOfOneRank(6);
    for (const bool compiled : {false, true}) {
      // Only the seed of rank 0 counts.
      Lesson lesson(ranks.rank(), ranks);
      EXPECT_TRUE(Succeeds(lesson.Train(6, compiled)));
      EXPECT_TRUE(Matches(lesson.Weights(), want, 1e-5));
      EXPECT_TRUE(IsTheSameOnAllRanks(lesson.Weights(), ranks));
    }
  });
}

TEST(RanksTest, WeighSharesThatAreUnevenOrEmpty) {
  OnEachRank([](const Communicator& ranks) {
    for (const bool compiled : {false, true}) {
      // The last batch of an epoch has one example.
      Lesson one(0, {}, 19);
      Lesson many(0, ranks, 19);
      EXPECT_TRUE(Succeeds(one.Train(8)));
      EXPECT_TRUE(Succeeds(many.Train(8, compiled)));
      EXPECT_TRUE(Matches(many.Weights(), one.Weights(), 1e-5));
    }
    const Tensor share = Shard(F64({0, 1, 2, 3, 4, 5, 20}), ranks);
    const Variable w(Scalar(0.0));
    nn::Sgd sgd({w}, {.learning_rate = 1}, {.ranks = ranks});
    EXPECT_TRUE(sgd.Minimize([&] { return Mean(Square(w - share)) / 2; }).ok());
    EXPECT_TRUE(Holds(w, {}, {5}, 1e-14));
    // Only rank 1 has any tokens.
    EXPECT_TRUE(
        sgd.Minimize([&] { return nn::Weighted(w * (ranks.rank() == 1 ? 2 : kNan), ranks.rank() == 1 ? 7 : 0); })
            .loss.ok());
    EXPECT_TRUE(Holds(w, {}, {3}, 1e-14));
  });
}

TEST(RanksTest, LeaveAloneWhatNoRankReachesAndRefuseABadStepTogether) {
  for (const bool compiled : {false, true}) {
    OnEachRank([&](const Communicator& ranks) {
      const Variable used(Ones(2));
      const Variable unused(Ones(2));
      nn::AdamW adam({used, unused}, {}, {.ranks = ranks});
      const auto step = [&](const Tensor& slope, bool reaches) {
        return adam.Minimize([&] { return reaches ? Sum(used) * slope : slope; });
      };
      const auto fast = Compile(step);
      const auto run = [&](float slope, bool reaches) {
        return compiled ? fast(Scalar(slope), reaches) : step(Scalar(slope), reaches);
      };
      EXPECT_TRUE(FailsWith(run(ranks.rank() == 1 ? NAN : 1, true), "a gradient has a NaN"));
      EXPECT_TRUE(FailsWith(run(1, false), "depends on none of the parameters"));
      EXPECT_TRUE(Holds(used, 2, {1, 1}));
      EXPECT_TRUE(Succeeds(run(1, ranks.rank() == 1).status()));
      EXPECT_TRUE(Holds(Concat({used, unused}), 4, {0.99899, 0.99899, 1, 1}, 1e-7));
    });
  }
}

TEST(RanksTest, ResumeTheirOwnGeneratorsAndBuffers) {
  OnEachRank([](const Communicator& ranks) {
    const std::string path = "mem://own_state_of_" + std::to_string(ranks.rank());
    Generator own(100 + ranks.rank());
    Generator common(7);
    const nn::BatchNorm norm(1);
    const nn::RunState state = {{"own", own}, {"common", common}, {"norm", norm}};
    const auto advance = [&] {
      norm(RandomNormal({4, 1}, own));
      return Concat({RandomUniform(2, own), RandomUniform(2, common), norm.running_mean});
    };
    advance();
    EXPECT_TRUE(Succeeds(SaveCheckpoint(state, path, ranks)));
    const Tensor want = advance();
    EXPECT_TRUE(Succeeds(LoadCheckpoint(state, path, ranks)));
    EXPECT_TRUE(Matches(advance(), want));

    // From many ranks to one, and back.
    if (ranks.rank() == 0) {
      EXPECT_TRUE(Succeeds(LoadCheckpoint(state, path)));
      EXPECT_TRUE(Succeeds(SaveCheckpoint(state, path)));
    }
    EXPECT_TRUE(Succeeds(LoadCheckpoint(state, path, ranks)));
    const Tensor all = AllGather(Unsqueeze(advance(), 0), ranks);
    EXPECT_TRUE(Matches(Select(all, 0, 0), Broadcast(want, ranks)));
    const std::vector<double> draws = Values(Select(all, 1, 0));
    EXPECT_EQ(std::set(draws.begin(), draws.end()).size(), ranks.size());
    EXPECT_TRUE(Matches(Max(Select(all, 1, 2)), Min(Select(all, 1, 2))));
  });
}

TEST(RanksTest, AverageGradientsThatOnlySomeRanksHave) {
  OnEachRank([](const Communicator& ranks) {
    const Variable a(F64({1}));
    const Variable b(Constant<float>({1}));
    nn::Sgd sgd({a, b}, {.learning_rate = 1}, {.ranks = ranks});
    const double n = ranks.size();
    EXPECT_TRUE(sgd.Minimize([&] { return ranks.rank() == 0 ? Sum(a * n) : Sum(b * n); }).ok());
    EXPECT_TRUE(Holds(a, {1}, {0}));
    EXPECT_TRUE(Holds(b, {1}, {2 - n}));
    EXPECT_TRUE(Succeeds(sgd.Step({F64({2.0 * ranks.rank()}), Zeros(1)})));
    EXPECT_TRUE(Holds(a, {1}, {1 - n}));
  });
}

TEST(RanksTest, ResumeACheckpointOnAnotherNumberOfRanks) {
  OnEachRank([](const Communicator& ranks) {
    const std::string path = TemporaryPath("of_rank_" + std::to_string(ranks.rank()));
    std::filesystem::remove(path);
    Lesson many(7, ranks);
    EXPECT_TRUE(absl::IsNotFound(LoadCheckpoint(many.State(), path, ranks)));
    EXPECT_TRUE(FailsWith(SaveCheckpoint(many.State(), path + "/no/folder", ranks), "of_rank_0/no/folder"));

    Lesson one(0, {});
    EXPECT_TRUE(Succeeds(one.Train(2)));
    if (ranks.rank() == 0) {
      EXPECT_TRUE(Succeeds(SaveCheckpoint(one.State(), path)));
    }
    EXPECT_TRUE(Succeeds(LoadCheckpoint(many.State(), path, ranks)));
    EXPECT_TRUE(Succeeds(many.Train(3)));
    EXPECT_TRUE(Succeeds(SaveCheckpoint(many.State(), path, ranks)));
    EXPECT_EQ(std::filesystem::exists(path), ranks.rank() == 0);
    if (ranks.rank() > 0) return;
    EXPECT_TRUE(Succeeds(LoadCheckpoint(one.State(), path)));
    EXPECT_TRUE(Succeeds(one.Train(2)));
    EXPECT_TRUE(Matches(one.Weights(), WeightsOfOneRank(7), 1e-5));
  });
}

TEST(RankFailureTest, NamesTheShapesOnWhichRanksDisagree) {
  OnEachRank([](const Communicator& ranks) {
    EXPECT_TRUE(FailsWith(AllReduce(Zeros(ranks.rank() == 1 ? Shape{3, 2} : Shape{2, 3}), ranks),
                          "rank 1 has AllReduce of f32[3,2]"));
    EXPECT_TRUE(FailsWith(ranks.Barrier(), "the ranks disagree: rank 0 has AllReduce of f32[2,3]"));
  });
}

TEST(RankFailureTest, NamesARankThatIsLate) {
  OnEachRank(
      [](const Communicator& ranks) {
        while (ranks.rank() == 1 && ranks.status().ok()) std::this_thread::sleep_for(milliseconds(5));
        EXPECT_TRUE(FailsWith(AllReduce(Zeros(2), ranks), "rank 1 is alive, but has not reached this collective"));
      },
      {.timeout = std::chrono::seconds(3)});
}

TEST(RankFailureTest, NamesARankThatHasLeft) {
  OnEachRank([](const Communicator& ranks) {
    if (ranks.rank() == 1) return;
    EXPECT_TRUE(FailsWith(AllReduce(Zeros(2), ranks), "rank 1 has left"));
    EXPECT_FALSE(ranks.CheckHealth(milliseconds(100)).ok());
  });
}

TEST(RankFailureTest, EndsACollectiveThatAnotherThreadAbortsOrCancels) {
  for (const bool cancels : {false, true}) {
    OnEachRank([&](const Communicator& ranks) {
      while (ranks.rank() != 0 && ranks.status().ok()) std::this_thread::sleep_for(milliseconds(5));
      const CancellationToken token;
      const CancellationScope scope(token);
      const Tensor waiting = AllReduce(Zeros(2), ranks);
      if (ranks.rank() == 0) std::jthread([&] { cancels ? token.Cancel() : ranks.Abort("enough"); }).join();
      EXPECT_EQ(waiting.status().code(),
                cancels && ranks.rank() == 0 ? absl::StatusCode::kCancelled : absl::StatusCode::kAborted);
      EXPECT_TRUE(FailsWith(ranks.status(), cancels ? "rank 0 aborted: it was cancelled" : "rank 0 aborted: enough"));
    });
  }
}

TEST(RankFailureTest, FailsAStepOnEveryRankAndKeepsTheWeights) {
  for (const bool compiled : {false, true}) {
    OnEachRank([&](const Communicator& ranks) {
      Lesson lesson(0, ranks);
      const Tensor before = lesson.Weights();
      const auto step = [&](const Tensor& x, const Tensor& y) { return lesson.Step(x, y); };
      const auto [x, y] = lesson.stream.Next();
      const Tensor labels = ranks.rank() == 1 ? y + 3 : y;
      const absl::Status status = (compiled ? Compile(step)(x, labels) : step(x, labels)).status();
      EXPECT_TRUE(FailsWith(status, "CrossEntropy: index"));
      EXPECT_TRUE(FailsWith(ranks.status(), "rank 1 failed: "));
      EXPECT_TRUE(Matches(lesson.Weights(), before));
      EXPECT_TRUE(Holds(lesson.adam.steps(), {}, {0}));
    });
  }
}

}  // namespace
}  // namespace spool
