// What takes the driver's own interface: the contexts that the runtime makes behind the scenes.
#pragma once

#include <absl/status/status.h>

namespace spool::internal::cuda {

// Makes a GPU the thread's current one for a while, or lets the caller do so. The earlier one is chosen again only if
// the process has a context there, since choosing it would make one.
class CurrentGpuScope {
 public:
  explicit CurrentGpuScope(int ordinal, bool choose = true);
  CurrentGpuScope(const CurrentGpuScope&) = delete;
  CurrentGpuScope& operator=(const CurrentGpuScope&) = delete;
  ~CurrentGpuScope();

 private:
  int ordinal_;
  int outer_;
};

// Runs a kernel on that GPU, in a context that goes again.
absl::Status TryKernel(int ordinal);

}  // namespace spool::internal::cuda
