#include <csignal>
#include <filesystem>
#include <random>

#ifdef __linux__
#include <sys/resource.h>
#include <sys/wait.h>
#endif

#include "tests/expect.h"

namespace spool {
namespace {

// It has every kind of state: buffers, draws, moments, a schedule, accumulation, a loss scale, an average and data.
struct TrainingRun {
  explicit TrainingRun(uint64_t seed) : rng(seed) {}

  void Train(int calls) {
    const auto step =
        Compile([&](const Tensor& x, const Tensor& y) { return adam.Minimize([&] { return MseLoss(net(x), y); }); });
    for (int i = 0; i < calls; ++i) {
      ASSERT_TRUE(std::apply(step, data.Next()).ok());
      ASSERT_TRUE(Succeeds(average.Update(net)));
    }
  }

  nn::RunState State() const {
    return {{"model", net}, {"optimizer", adam}, {"average", average}, {"rng", rng}, {"data", data}};
  }

  std::vector<Tensor> Everything() const {
    std::vector<Tensor> values;
    for (const nn::RunPart& part : State()) {
      for (const auto& [name, variable] : part.variables()) values.push_back(variable);
    }
    return values;
  }

  Generator rng;
  nn::Sequential net{nn::Linear(3, 4, rng), nn::BatchNorm(4), nn::Dropout(0.3, rng), nn::Linear(4, 1, rng)};
  nn::AdamW adam{
      nn::Parameters(net),
      {.learning_rate = 0.1},
      {.loss_scaling = nn::LossScaling{4, 3}, .accumulate = 2, .schedule = nn::WarmUp(3, nn::CosineDecay(9))}};
  nn::Averaged<nn::Sequential> average{net, {.decay = 0.9}};
  nn::BatchStream<2> data{
      {Sample({14, 3}, 1, -1, 1, DType::kF32), Sample({14, 1}, 2, -1, 1, DType::kF32)}, rng, {.size = 4}};
};

TEST(SavedRunTest, AResumedRunEndsWithTheSameBits) {
  const std::string path = TemporaryPath("run.safetensors");
  TrainingRun whole(0);
  whole.Train(17);
  for (const int stop : {0, 5, 8}) {
    TrainingRun first(0);
    first.Train(stop);
    ASSERT_TRUE(Succeeds(SaveCheckpoint(first.State(), path)));
    TrainingRun second(99);
    ASSERT_TRUE(Succeeds(LoadCheckpoint(second.State(), path)));
    second.Train(17 - stop);
    EXPECT_TRUE(AllMatch(second.Everything(), whole.Everything())) << stop;
  }
}

TEST(SavedRunTest, LbfgsResumesWithItsHistory) {
  const auto run = [](bool resumes) {
    const Variable x(Sample(5));
    const auto loss = [&] { return Sum(Cosh(CumSum(x, 0) - 1)); };
    nn::Lbfgs first({x}, {.iterations = 4, .history = 3});
    nn::Lbfgs second({x}, {.iterations = 4, .history = 3});
    first.Minimize(loss);
    EXPECT_TRUE(Succeeds(nn::SaveCheckpoint({{"lbfgs", first}}, TemporaryPath("lbfgs"))));
    EXPECT_TRUE(Succeeds(nn::LoadCheckpoint({{"lbfgs", second}}, TemporaryPath("lbfgs"))));
    (resumes ? second : first).Minimize(loss);
    return x.Read();
  };
  EXPECT_TRUE(Matches(run(true), run(false)));
}

// Each file is TrainingRun(0) after five calls, in the middle of a window.
TEST(SavedRunTest, AFileOfEachVersionResumes) {
  TrainingRun whole(0);
  whole.Train(9);
  for (const char* name : {"version_1.checkpoint", "version_2.checkpoint"}) {
    TrainingRun run(99);
    ASSERT_TRUE(Succeeds(LoadCheckpoint(run.State(), std::string(SPOOL_SOURCE_DIR "/tests/nn/") + name)));
    EXPECT_TRUE(Holds(run.adam.steps(), {}, {2}));
    EXPECT_EQ(run.data.epoch(), 1);
    EXPECT_EQ(run.data.example(), 4);
    run.Train(4);
    // The bias before the norm has no gradient but rounding, which Adam magnifies, and that differs between machines.
    const auto last_weight = [](const nn::Sequential& net) { return nn::StateDict(net).at("3.weight"); };
    EXPECT_TRUE(Matches(last_weight(run.net), last_weight(whole.net), 1e-5)) << name;
    EXPECT_TRUE(Matches(last_weight(run.average.module), last_weight(whole.average.module), 1e-5)) << name;
  }
}

// The file is from after one call of each. The expected values are what the release that wrote it did next.
TEST(SavedRunTest, VersionOneOfLbfgsAndOfHalfWeightsResumes) {
  const Variable a(Zeros(3, DType::kF64));
  const Variable b(Zeros({1, 2}, DType::kF64));
  nn::Lbfgs lbfgs({a, b}, {.iterations = 4, .history = 3});
  const nn::BatchNorm norm(1, {.dtype = DType::kBF16});
  nn::Adam adam(nn::Parameters(norm), {.learning_rate = 0.25});
  const std::string path = SPOOL_SOURCE_DIR "/tests/nn/version_1_lbfgs.checkpoint";
  const nn::Lbfgs smaller({a}, {.iterations = 4, .history = 3});
  EXPECT_FALSE(nn::LoadCheckpoint({{"a", a}, {"b", b}, {"lbfgs", smaller}, {"norm", norm}, {"adam", adam}}, path).ok());
  ASSERT_TRUE(
      Succeeds(nn::LoadCheckpoint({{"a", a}, {"b", b}, {"lbfgs", lbfgs}, {"norm", norm}, {"adam", adam}}, path)));
  lbfgs.Minimize([&] { return Sum(Cosh(CumSum(Concat({a, Flatten(b)}), 0) - F64({1, 3, -2, 0, 4}))); });
  EXPECT_TRUE(Holds(Concat({a, Flatten(b)}), 5,
                    {1.21852721479, 0.942168366848, -3.7309553054, 1.49070596111, 3.59265643648}, 1e-9));
  EXPECT_TRUE(Holds(norm.running_mean, 1, {0.2}, 1e-3));
  adam.Minimize([&] { return Sum(norm.bias); });
  EXPECT_TRUE(Holds(norm.bias, 1, {0.384765625}));
}

TEST(SavedRunTest, StateFollowsParametersByNameAndFrozenOnesHaveNone) {
  CpuContext cpu({.threads = 1});
  const ContextScope scope(cpu);
  const Variable a(Zeros(2));
  const Variable b(Zeros(2, DType::kBF16));
  const Variable frozen(Zeros(100'000, DType::kBF16));
  frozen.SetFrozen(true);
  const auto loss = [&] { return Sum(a) - Sum(Cast(b, DType::kF32)) + Sum(Cast(Slice(frozen, 0, 0, 1), DType::kF32)); };
  nn::Adam first({a, frozen, b}, {}, {.accumulate = 2});
  nn::Adam second({b, a, frozen}, {}, {.accumulate = 2});
  nn::Lbfgs lbfgs({a, frozen}, {.iterations = 2, .history = 2});
  lbfgs.Minimize([&] { return Sum(Cosh(a - 1)); });
  for (int call = 0; call < 3; ++call) first.Minimize(loss);
  const auto state = [&](const nn::Adam& adam) {
    return nn::RunState{{"a", a}, {"b", b}, {"adam", adam}, {"lbfgs", lbfgs}};
  };
  ASSERT_TRUE(Succeeds(SaveCheckpoint(state(first), "mem://by_name")));
  EXPECT_LT(ReadFile("mem://by_name")->size(), 10'000);
  first.Minimize(loss);
  const std::vector<Tensor> want = {a, b};
  ASSERT_TRUE(Succeeds(LoadCheckpoint(state(second), "mem://by_name")));
  second.Minimize(loss);
  EXPECT_TRUE(AllMatch({a, b}, want));
  EXPECT_LT(cpu.memory().live_bytes, 10'000);
  EXPECT_TRUE(FailsWith(
      nn::LoadCheckpoint({{"a", a}, {"b", b}, {"adam", nn::Adam({a, b}, {}, {.accumulate = 2})}, {"lbfgs", lbfgs}},
                         "mem://by_name"),
      "state_variables"));
}

TEST(SavedRunTest, AChangedLearningRateWinsAndAnUnchangedOneDoesNot) {
  const Variable w(Ones(1));
  nn::Sgd saved({w}, {.learning_rate = 0.5});
  ASSERT_TRUE(Succeeds(saved.SetLearningRate(0.125)));
  ASSERT_TRUE(Succeeds(nn::SaveCheckpoint({{"sgd", saved}}, "mem://rate")));
  for (const auto& [option, want] : {std::pair(0.5, 0.125), {2.0, 2.0}}) {
    const nn::Sgd resumed({w}, {.learning_rate = option});
    ASSERT_TRUE(Succeeds(nn::LoadCheckpoint({{"sgd", resumed}}, "mem://rate")));
    EXPECT_TRUE(Holds(resumed.learning_rate(), {}, {want}));
  }
}

TEST(SavedRunTest, AStreamRefusesDataOfAnotherSize) {
  Generator rng(0);
  ASSERT_TRUE(
      Succeeds(nn::SaveCheckpoint({{"data", nn::BatchStream({Arange(10)}, rng, {.size = 4})}}, "mem://stream")));
  EXPECT_TRUE(FailsWith(nn::LoadCheckpoint({{"data", nn::BatchStream({Arange(11)}, rng, {.size = 4})}}, "mem://stream"),
                        R"("data.examples" is 10, but the run has 11)"));
  EXPECT_TRUE(
      Succeeds(nn::LoadCheckpoint({{"data", nn::BatchStream({Arange(10)}, rng, {.size = 2})}}, "mem://stream")));
}

TEST(SavedRunTest, NoFlippedBitLoadsOtherValues) {
  const Variable w(Sample(3));
  nn::Adam adam({w});
  adam.Minimize([&] { return Sum(Square(w)); });
  const nn::RunState state = {{"w", w}, {"adam", adam}};
  ASSERT_TRUE(Succeeds(SaveCheckpoint(state, "mem://whole")));
  const std::string whole = ReadFile("mem://whole").value();
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] = static_cast<char>(damaged[i] ^ 1 << i % 8);
    ASSERT_TRUE(Succeeds(WriteFile("mem://damaged", damaged)));
    EXPECT_FALSE(absl::IsNotFound(LoadCheckpoint(state, "mem://damaged")));
    ASSERT_TRUE(Succeeds(SaveCheckpoint(state, "mem://again")));
    ASSERT_EQ(ReadFile("mem://again").value(), whole) << i;
  }
}

TEST(SavedRunTest, RefusesAnotherRunANewerVersionAndPlainWeights) {
  const std::string path = TemporaryPath("other.safetensors");
  const TrainingRun run(0);
  EXPECT_TRUE(absl::IsNotFound(LoadCheckpoint(run.State(), TemporaryPath("absent"))));
  ASSERT_TRUE(Succeeds(nn::SaveCheckpoint({{"rng", Generator(5)}, {"old", Generator(5)}}, path)));
  const std::vector<Tensor> before = run.Everything();
  EXPECT_TRUE(FailsWith(LoadCheckpoint(run.State(), path), R"("data.position"; not in the run: "old")"));
  EXPECT_TRUE(AllMatch(run.Everything(), before));
  ASSERT_TRUE(Succeeds(SaveSafetensors({}, path, {.metadata = {{"spool_checkpoint_version", "3"}}})));
  EXPECT_TRUE(FailsWith(LoadCheckpoint(run.State(), path), "it is of version \"3\""));
  ASSERT_TRUE(Succeeds(nn::Save(run.net, path)));
  EXPECT_TRUE(FailsWith(LoadCheckpoint(run.State(), path), "nn::Load reads plain weights"));
  EXPECT_TRUE(
      FailsWith(nn::SaveCheckpoint({{"a", run.rng}, {"a", run.rng}}, path), "two variables have the name \"a\""));
}

class InterruptedSaveTest : public testing::Test {
 protected:
  InterruptedSaveTest() { std::filesystem::create_directories(folder); }

  // Both variables hold `number` throughout.
  absl::Status Save(int number) const {
    EXPECT_TRUE(Succeeds(AssignAll({first, last}, {FullLike(first, number), FullLike(last, number)})));
    return SaveCheckpoint(state, path);
  }

  CpuContext cpu{{.threads = 1}};
  ContextScope scope{cpu};
  Variable first{Zeros(50'000)};
  Variable last{Zeros(50'000)};
  nn::RunState state = {{"first", first}, {"last", last}};
  std::string folder = TemporaryPath(testing::UnitTest::GetInstance()->current_test_info()->name());
  std::string path = folder + "/run.safetensors";
};

#ifdef __linux__
TEST_F(InterruptedSaveTest, AKillAtAnyMomentLeavesAWholeCheckpoint) {
  std::mt19937 random(0);
  ASSERT_TRUE(Succeeds(Save(0)));
  for (int attempt = 0; attempt < 40; ++attempt) {
    const pid_t child = fork();
    if (child == 0) {
      int number = 1;
      while (Save(number).ok()) ++number;
      std::_Exit(1);
    }
    ASSERT_GT(child, 0);
    usleep(random() % 20'000);
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status));
    ASSERT_TRUE(Succeeds(LoadCheckpoint(state, path)));
    ASSERT_TRUE(Matches(Min(first), Max(last)));
  }
}

TEST_F(InterruptedSaveTest, RunningOutOfRoomLeavesTheOldCheckpointAndNothingElse) {
  ASSERT_TRUE(Succeeds(Save(1)));
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight = {300'000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const absl::Status saved = Save(2);
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(FailsWith(saved, "File too large"));
  ASSERT_TRUE(Succeeds(LoadCheckpoint(state, path)));
  EXPECT_TRUE(Holds(Max(first), {}, {1}));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
  EXPECT_TRUE(FailsWith(SaveCheckpoint(state, "/dev/full"), "No space left on device"));
}
#endif

TEST(BatchStreamTest, EachEpochHasEveryExampleOnceInANewOrder) {
  Generator rng(0);
  nn::BatchStream stream({Arange(10)}, rng, {.size = 4});
  std::vector<Tensor> epochs;
  for (int epoch = 0; epoch < 2; ++epoch) {
    EXPECT_EQ(stream.epoch(), epoch);
    epochs.push_back(Concat({stream.Next()[0], stream.Next()[0], stream.Next()[0]}));
    EXPECT_TRUE(Matches(Sort(epochs.back()), Arange(10)));
  }
  EXPECT_FALSE(Matches(epochs[0], epochs[1]));

  nn::BatchStream whole_batches({Arange(10)}, rng, {.size = 4, .drop_last = true});
  for (int i = 0; i < 4; ++i) EXPECT_EQ(whole_batches.Next()[0].size(), 4);
  EXPECT_EQ(whole_batches.epoch(), 2);
  nn::BatchStream empty({Arange(0)}, rng, {.size = 4});
  EXPECT_TRUE(FailsWith(empty.Next()[0], "nn::BatchStream: 0 examples make no batch of 4"));
  EXPECT_EQ(empty.epoch(), 1);
}

TEST(BatchStreamTest, ABatchThatRanOutOfMemoryComesAgain) {
  for (const bool prefetch : {false, true}) {
    Generator rng(0);
    nn::BatchStream stream({Arange(30'000)}, rng, {.size = 10'000, .prefetch = prefetch});
    std::vector<Tensor> batches;
    int calls = 0;
    while (stream.epoch() == 0) {
      if (calls++ == 1) DefaultCpu().SetMemoryLimit(1000);
      const auto [batch] = stream.Next();
      if (batch.ok()) batches.push_back(batch);
      DefaultCpu().SetMemoryLimit(INT64_MAX);
    }
    EXPECT_TRUE(Matches(Sort(Concat(batches)), Arange(30'000)));
  }
}

}  // namespace
}  // namespace spool
