// The contract for threads and processes in docs/errors-and-limits.md.
#include <absl/base/config.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "bench/models.h"
#include "tests/expect.h"

namespace spool {
namespace {

constexpr int kThreads = 8;

template <class F>
void ExpectTheSameOnEightThreads(const F& f) {
  std::vector<std::future<Tensor>> results;
  for (int i = 0; i < kThreads; ++i) results.push_back(std::async(std::launch::async, f, i));
  for (int i = 0; i < kThreads; ++i) EXPECT_TRUE(Matches(results[i].get(), f(i))) << i;
}

TEST(ThreadContractTest, IndependentModelsTrainAtOnce) {
  ExpectTheSameOnEightThreads([](int seed) {
    Generator rng(seed);
    const nn::Sequential net = {nn::Linear(8, 16, rng), Tanh, nn::Dropout(0.1, rng), nn::Linear(16, 4, rng)};
    nn::Adam adam(nn::Parameters(net));
    const auto step = [&](const Tensor& x) { return adam.Minimize([&] { return Mean(Square(net(x))); }); };
    const auto compiled = Compile(step);
    Tensor loss;
    for (int i = 0; i < 10; ++i) loss = i % 2 == 0 ? step(Ones({4, 8})) : compiled(RandomNormal({4, 8}, rng));
    return loss;
  });
}

TEST(ThreadContractTest, ThreadsShareWeightsAndACompiledFunction) {
  Generator rng(0);
  const nn::Sequential net = bench::PolicyNet(rng);
  const auto compiled = Compile(net);
  ExpectTheSameOnEightThreads([&](int i) {
    const Tensor x = Full({1 + i % 2, 8}, i);
    return Grad([&] { return Sum(net(x)); }, nn::Parameters(net))().back() + compiled(x);
  });
}

TEST(ThreadContractTest, TensorsOutliveTheirThreadAndAreFreedOnAnother) {
  const int64_t live_bytes = DefaultCpu().memory().live_bytes;
  std::vector<Tensor> tensors;
  std::thread([&] {
    // It is destroyed after the thread's pool has closed.
    thread_local Tensor last;
    for (int64_t size = 1; size < 100'000; size *= 3) tensors.push_back(last = Abs(Ones(size)));
  }).join();
  EXPECT_TRUE(Holds(Sum(tensors.back()), {}, {59'049}));
  std::thread([&] { tensors.clear(); }).join();
  EXPECT_EQ(DefaultCpu().memory().live_bytes, live_bytes);
}

#if GTEST_HAS_DEATH_TEST
bool SumsInParallel() { return Sum(Abs(Ones(1 << 18))).Item<int>().value_or(0) == 1 << 18; }

void ExitWithStaticTensors() {
  // It is made before anything of Spool's, and so is destroyed after it all.
  static struct Late {
    ~Late() {
      const bool works =
          SumsInParallel() && Holds(Sum(Compile(Neg)(kept)), {}, {-1000}) && SaveNpy(kept, "mem://late").ok();
      kept = {};
      std::_Exit(works ? 7 : 1);
    }
    Tensor kept;
  } late;
  late.kept = Abs(Ones(1000));
  std::exit(SumsInParallel() ? 2 : 3);  // NOLINT(concurrency-mt-unsafe)
}

TEST(ThreadContractDeathTest, TensorsWorkAfterMain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ExitWithStaticTensors(), testing::ExitedWithCode(7), "");
}
#endif

// ThreadSanitizer does not let the child of a program with threads start any.
#if defined(__linux__) && !defined(ABSL_HAVE_THREAD_SANITIZER)
// AddressSanitizer's allocator stays locked in the child if a thread is inside it at the fork, as a new one may be.
void AwaitSleepOfOtherThreads() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (task.path().filename() == std::to_string(gettid())) continue;
    for (std::string state;
         std::getline(std::ifstream(task.path() / "stat"), state) && state.find(") S ") == std::string::npos;)
      std::this_thread::yield();
  }
}

TEST(ThreadContractDeathTest, AChildStartsItsOwnWorkersAfterFork) {
  auto used = std::make_unique<CpuContext>(CpuOptions{.threads = 3});
  auto unused = std::make_unique<CpuContext>(CpuOptions{.threads = 3});
  const auto sums_in = [](CpuContext& cpu) {
    const ContextScope scope(cpu);
    return SumsInParallel();
  };
  ASSERT_TRUE(sums_in(*used) && sums_in(*unused));
  const auto in_child = [&] {
    const bool works =
        sums_in(*used) && std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task")) == 3;
    used.reset();
    unused.reset();
    std::_Exit(works ? 0 : 1);
  };
  AwaitSleepOfOtherThreads();
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(sums_in(*used));
}
#endif

}  // namespace
}  // namespace spool
