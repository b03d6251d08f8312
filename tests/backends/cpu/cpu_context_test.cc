#include <cfenv>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "tests/expect.h"

namespace spool {
namespace {

// Runs tasks backwards on the calling thread, and counts them.
struct CountingPool final : ThreadPool {
  int size() const override { return 5; }
  void Run(int count, absl::FunctionRef<void(int)> task) override {
    tasks += count;
    while (count > 0) task(--count);
  }
  int tasks = 0;
};

int64_t ThreadsInProcess() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

// Large enough for every kind of kernel to be spread over threads.
std::vector<Tensor> TrainOn(CpuContext& cpu) {
  const ContextScope scope(cpu);
  Generator rng(0);
  const nn::Sequential net({nn::Conv2d(3, 16, 3, rng, {.padding = 1}), Tanh, nn::MaxPool({.kernel_size = 2}),
                            nn::AvgPool({.kernel_size = 2, .stride = 1}), nn::Flatten(), nn::Linear(1296, 300, rng),
                            Sigmoid, nn::Linear(300, 7, rng)});
  nn::Adam adam(nn::Parameters(net));
  const Tensor x = RandomNormal({70, 3, 20, 20}, rng);
  const Tensor classes = RandomInteger(70, 0, 7, rng);
  for (int step = 0; step < 2; ++step) EXPECT_TRUE(adam.Minimize([&] { return CrossEntropy(net(x), classes); }).ok());
  std::vector<Tensor> results = nn::ParameterValues(net);
  const Tensor large = RandomNormal({9, 200, 200}, rng);
  results.insert(results.end(), {Sum(large), Sum(large, {0, 1}), Softmax(large), MatMul(large, Transpose(large))});
  return results;
}

TEST(CpuThreadsTest, ResultsDoNotDependOnTheThreads) {
  CpuContext one({.threads = 1});
  CpuContext three({.threads = 3});
  CountingPool pool;
  CpuContext hosted({.pool = &pool});
  const std::vector<Tensor> want = TrainOn(one);
  EXPECT_TRUE(AllMatch(TrainOn(three), want));
  EXPECT_TRUE(AllMatch(TrainOn(hosted), want));
  EXPECT_GT(pool.tasks, 0);
}

TEST(CpuThreadsTest, SeveralThreadsShareOneContext) {
  CpuContext cpu({.threads = 2});
  const std::vector<Tensor> want = TrainOn(cpu);
  std::vector<std::jthread> users;
  for (int i = 0; i < 3; ++i) users.emplace_back([&] { EXPECT_TRUE(AllMatch(TrainOn(cpu), want)); });
}

TEST(CpuThreadsTest, ThreadsStartOnlyForALargeOp) {
  std::thread([] {}).join();  // ThreadSanitizer starts a thread of its own with the first.
  const int64_t before = ThreadsInProcess();
  for (const int threads : {1, 3}) {
    CpuContext cpu({.threads = threads});
    const ContextScope scope(cpu);
    EXPECT_TRUE(Exp(Ones(1000)).ok());
    EXPECT_LE(ThreadsInProcess(), before);
    const int64_t idle = ThreadsInProcess();
    EXPECT_TRUE(Exp(Ones(1'000'000)).ok());
    EXPECT_EQ(ThreadsInProcess() > idle, threads > 1);
  }
}

TEST(CpuThreadsTest, WorkersTakeTheCallersRoundingMode) {
  CpuContext cpu({.threads = 4});
  const ContextScope scope(cpu);
  const Tensor ones = Abs(Ones(4'000'000));
  std::fesetround(FE_UPWARD);
  const Tensor nudged = ones + 1e-20;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(Holds(Min(nudged), {}, {1 + 0x1p-23}));
  EXPECT_TRUE(Holds(Max(ones + 1e-20), {}, {1}));
}

// An empty value counts as none.
void SetThreadsInEnvironment(const char* value) {
#ifdef _WIN32
  _putenv_s("SPOOL_NUM_THREADS", value);
#else
  setenv("SPOOL_NUM_THREADS", value, 1);  // NOLINT(concurrency-mt-unsafe)
#endif
}

TEST(CpuThreadsTest, TheEnvironmentSetsTheDefault) {
  SetThreadsInEnvironment("7");
  EXPECT_EQ(CpuContext().threads(), 7);
  EXPECT_EQ(CpuContext({.threads = 2}).threads(), 2);
  SetThreadsInEnvironment("many");
  testing::internal::CaptureStderr();
  EXPECT_GE(CpuContext().threads(), 1);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("ignoring SPOOL_NUM_THREADS"), std::string::npos);
  SetThreadsInEnvironment("");
}

TEST(CpuMemoryTest, CountsLiveAndPeakBytes) {
  CpuContext cpu;
  const ContextScope scope(cpu);
  const Tensor kept = Abs(Ones(1024));
  EXPECT_TRUE(Abs(Ones(2048)).ok());
  EXPECT_EQ(cpu.memory().live_bytes, 4096);
  EXPECT_EQ(cpu.memory().peak_bytes, 4096 + 8192);
  cpu.ResetPeakMemory();
  cpu.ReleaseCachedMemory();
  EXPECT_EQ(cpu.memory().peak_bytes, 4096);
  EXPECT_EQ(cpu.memory().cached_bytes, 0);
}

TEST(CpuMemoryTest, ChangingShapesDoNotPileUpInTheCache) {
  CpuContext cpu({.threads = 1});
  const ContextScope scope(cpu);
  for (int64_t megabytes = 1; megabytes <= 40; ++megabytes) EXPECT_TRUE(Abs(Ones(megabytes << 18)).ok());
  EXPECT_LE(cpu.memory().cached_bytes, 3 * cpu.memory().peak_bytes);
}

}  // namespace
}  // namespace spool
