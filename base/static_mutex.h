// StaticMutex: a mutex for static storage. It works before main starts and after it ends, where a std::mutex may be
// yet to be constructed, or destroyed already.
#pragma once

#include <spool/base/platform/atomic_wait.h>

namespace spool::internal {

class StaticMutex {
 public:
  void lock() {
    while (locked_.exchange(1, std::memory_order_acquire) != 0) WaitWhile(locked_, 1);
  }
  void unlock() {
    locked_.store(0, std::memory_order_release);
    WakeAll(locked_);
  }

 private:
  std::atomic<int32_t> locked_ = 0;
};

}  // namespace spool::internal
