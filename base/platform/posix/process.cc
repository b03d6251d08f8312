#include <spool/base/platform/process.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <memory>
#include <pthread.h>
#include <thread>

#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#endif

namespace spool::internal {

std::string EnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

int UsableCores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#elif defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__)
  return 1;
#endif
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

int QuotaCores() {
#ifdef __linux__
  static const int cores = CgroupCores();
  return cores;
#else
  return INT_MAX;
#endif
}

int ForkCount() {
  static constinit std::atomic<int> forks = 0;
  [[maybe_unused]] static const int counting = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

void PreferHugePages([[maybe_unused]] void* block, [[maybe_unused]] int64_t bytes) {
#ifdef __linux__
  constexpr size_t kHugePage = 2 << 20;
  auto room = static_cast<size_t>(bytes);
  if (std::align(kHugePage, kHugePage, block, room) != nullptr) {
    madvise(block, room / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace spool::internal
