#include <spool/backends/cpu/worker_pool.h>
#include <spool/base/platform/atomic_wait.h>
#include <spool/base/platform/process.h>

#include <absl/strings/numbers.h>
#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <utility>

namespace spool::internal {
namespace {

constexpr int kMaxThreads = 1024;

// Waking a thread takes about as long as the gaps between the ops of a step, so spin that long before sleeping.
void AwaitChange(const std::atomic<int32_t>& value, int32_t old) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::microseconds(100);
  while (value.load() == old && Clock::now() < deadline) hwy::Pause();
  WaitWhile(value, old);
}

// Gives 0 if there is no such setting.
int ThreadsOfTheEnvironment() {
  const std::string setting = EnvironmentVariable("SPOOL_NUM_THREADS");
  if (setting.empty()) return 0;
  if (int count = 0; absl::SimpleAtoi(setting, &count) && count >= 1 && count <= kMaxThreads) return count;
  std::fprintf(stderr, "spool: ignoring SPOOL_NUM_THREADS, which is not a whole number from 1 to %d\n", kMaxThreads);
  return 0;
}

}  // namespace

WorkerPool::WorkerPool(int size) : requested_(size > 0 ? size : ThreadsOfTheEnvironment()), cores_(UsableCores()) {}

int WorkerPool::size() const { return requested_ > 0 ? requested_ : std::min(cores_, QuotaCores()); }

WorkerPool::~WorkerPool() {
  ForgetParentsWorkers();
  stopping_ = true;
  ++round_;
  WakeAll(round_);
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
  WakeAll(round_);
  RunUnclaimedTasks();
  while (const int left = unfinished_.load()) AwaitChange(unfinished_, left);
  busy_ = false;
}

void WorkerPool::ForgetParentsWorkers() {
  if (std::exchange(forks_seen_, ForkCount()) == ForkCount()) return;
  // Those threads are not in this process, so they can be neither joined nor detached.
  for (std::thread& worker : workers_) std::construct_at(&worker);
  workers_.clear();
  started_ = false;
}

void WorkerPool::StartWorkers() {
  started_ = true;
  try {
    for (int i = 1; i < size(); ++i) workers_.emplace_back([this] { Work(); });
  } catch (const std::system_error&) {
    // The caller of Run takes every task that no worker does, so fewer threads are only slower.
  }
}

void WorkerPool::Work() {
  while (true) {
    const int32_t round = round_.load();
    if (stopping_) return;
    RunUnclaimedTasks();
    AwaitChange(round_, round);
  }
}

void WorkerPool::RunUnclaimedTasks() {
  for (int left = unclaimed_.load(); left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*task_)(left - 1);
    if (--unfinished_ == 0) WakeAll(unfinished_);
    left = unclaimed_.load();
  }
}

}  // namespace spool::internal
