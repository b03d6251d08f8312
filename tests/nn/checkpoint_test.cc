#include <csignal>
#include <filesystem>
#include <random>
#include <sys/resource.h>
#include <sys/wait.h>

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

// The file is TrainingRun(0) after five calls.
TEST(SavedRunTest, AFileOfVersionOneStillLoads) {
  const TrainingRun run(99);
  ASSERT_TRUE(Succeeds(LoadCheckpoint(run.State(), SPOOL_SOURCE_DIR "/tests/nn/version_1.checkpoint")));
  EXPECT_TRUE(Holds(run.adam.steps(), {}, {2}));
  EXPECT_EQ(run.data.epoch(), 1);
  EXPECT_EQ(run.data.example(), 4);
}

TEST(SavedRunTest, RefusesAnotherRunANewerVersionAndPlainWeights) {
  const std::string path = TemporaryPath("other.safetensors");
  const TrainingRun run(0);
  EXPECT_TRUE(absl::IsNotFound(LoadCheckpoint(run.State(), TemporaryPath("absent"))));
  ASSERT_TRUE(Succeeds(nn::SaveCheckpoint({{"rng", Generator(5)}, {"old", Generator(5)}}, path)));
  const std::vector<Tensor> before = run.Everything();
  EXPECT_TRUE(FailsWith(LoadCheckpoint(run.State(), path), R"("data.position"; not in the run: "old")"));
  EXPECT_TRUE(AllMatch(run.Everything(), before));
  ASSERT_TRUE(Succeeds(SaveSafetensors({}, path, {.metadata = {{"spool_checkpoint_version", "2"}}})));
  EXPECT_TRUE(FailsWith(LoadCheckpoint(run.State(), path), "it is of version \"2\""));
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

TEST_F(InterruptedSaveTest, AKillAtAnyMomentLeavesAWholeCheckpoint) {
  std::mt19937 random(0);
  ASSERT_TRUE(Succeeds(Save(0)));
  for (int attempt = 0; attempt < 40; ++attempt) {
    const pid_t child = fork();
    for (int number = 1; child == 0; ++number) {
      if (!Save(number).ok()) std::_Exit(1);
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

}  // namespace
}  // namespace spool
