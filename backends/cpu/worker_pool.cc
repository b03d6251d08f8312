#include <spool/backends/cpu/worker_pool.h>

#include <absl/strings/numbers.h>
#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <pthread.h>
#include <system_error>
#include <utility>

#ifdef __linux__
#include <sched.h>
#endif

namespace spool::internal {
namespace {

constexpr int kMostThreads = 1024;

// How many lie between the first process and this one.
constinit std::atomic<int> forks = 0;

// Waking a thread takes about as long as the gaps between the ops of a step, so spin that long before sleeping.
template <class T>
void AwaitChange(const std::atomic<T>& value, T old) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::microseconds(100);
  while (value.load() == old && Clock::now() < deadline) hwy::Pause();
  value.wait(old);
}

int UsableCores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#endif
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

}  // namespace

WorkerPool::~WorkerPool() {
  ForgetParentsWorkers();
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void WorkerPool::Run(int count, absl::FunctionRef<void(int)> task) {
  if (busy_.exchange(true)) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  ForgetParentsWorkers();
  if (!started_) StartWorkers();
  task_ = &task;
  unfinished_ = count;
  unclaimed_ = count;
  ++round_;
  round_.notify_all();
  RunUnclaimedTasks();
  while (const int left = unfinished_.load()) AwaitChange(unfinished_, left);
  busy_ = false;
}

void WorkerPool::ForgetParentsWorkers() {
  if (std::exchange(forks_seen_, forks.load()) == forks) return;
  // Those threads are not in this process, so they can be neither joined nor detached.
  for (std::thread& worker : workers_) std::construct_at(&worker);
  workers_.clear();
  started_ = false;
}

void WorkerPool::StartWorkers() {
  [[maybe_unused]] static const int counting = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  started_ = true;
  try {
    for (int i = 1; i < size_; ++i) workers_.emplace_back([this] { Work(); });
  } catch (const std::system_error&) {
    // The caller of Run takes every task that no worker does, so fewer threads are only slower.
  }
}

void WorkerPool::Work() {
  while (true) {
    const uint32_t round = round_.load();
    if (stopping_) return;
    RunUnclaimedTasks();
    AwaitChange(round_, round);
  }
}

void WorkerPool::RunUnclaimedTasks() {
  for (int left = unclaimed_.load(); left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*task_)(left - 1);
    if (--unfinished_ == 0) unfinished_.notify_one();
    left = unclaimed_.load();
  }
}

int DefaultThreadCount() {
  const char* setting = std::getenv("SPOOL_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  if (setting == nullptr || *setting == '\0') return UsableCores();
  if (int count = 0; absl::SimpleAtoi(setting, &count) && count >= 1 && count <= kMostThreads) return count;
  std::fprintf(stderr, "spool: ignoring SPOOL_NUM_THREADS, which is not a whole number from 1 to %d\n", kMostThreads);
  return UsableCores();
}

}  // namespace spool::internal
