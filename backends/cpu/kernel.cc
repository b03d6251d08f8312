#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel.h>

namespace spool {

void CpuKernelCall::ParallelFor(int64_t count, int64_t cost, absl::FunctionRef<void(int64_t, int64_t)> body) const {
  device_.ParallelFor(count, cost, body);
}

}  // namespace spool
