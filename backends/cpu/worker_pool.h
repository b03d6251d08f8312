// The thread pool that a CPU context uses unless it is given another.
#pragma once

#include <spool/backends/cpu/thread_pool.h>

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace spool::internal {

// Starts its threads on first use, and again after a fork. It serves one caller at a time; the others run their tasks
// themselves.
class WorkerPool final : public ThreadPool {
 public:
  // Without a positive `size`, it takes SPOOL_NUM_THREADS, or else the cores that the process may use.
  explicit WorkerPool(int size);
  ~WorkerPool() override;

  int size() const override;
  void Run(int count, absl::FunctionRef<void(int)> task) override;

 private:
  void ForgetParentsWorkers();
  void StartWorkers();
  void Work();
  void RunUnclaimedTasks();

  const int requested_;
  const int cores_;
  std::vector<std::thread> workers_;
  bool started_ = false;
  int forks_seen_ = 0;

  std::atomic<bool> busy_ = false;
  // Valid for whoever has claimed a task and not yet finished it.
  const absl::FunctionRef<void(int)>* task_ = nullptr;
  std::atomic<int> unclaimed_ = 0;
  std::atomic<int> unfinished_ = 0;
  // Changes when there is something for the workers to look at.
  std::atomic<int32_t> round_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace spool::internal
