// ThreadPool: how a CPU context spreads an op over cores. Implement it to use your program's own threads.
#pragma once

#include <absl/functional/function_ref.h>

namespace spool {

// Derive from it to have Spool run its large ops on your own threads.
class ThreadPool {
 public:
  virtual ~ThreadPool() = default;

  // How many tasks can run at once, counting one on the calling thread. It must not change.
  virtual int size() const = 0;

  // Calls task(0) to task(count - 1), in any order and on any threads, and returns when all have. Tasks never wait
  // for each other. Several threads may call this at once.
  virtual void Run(int count, absl::FunctionRef<void(int)> task) = 0;
};

}  // namespace spool
