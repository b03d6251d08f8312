#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/program/target.h>

namespace spool::internal {

const Target* TargetOf(const AbstractContext& context) {
  const auto* host = dyn_cast<CpuContext>(&context);
  return host != nullptr ? &CpuTarget(host->cpu().simd()) : context.target();
}

}  // namespace spool::internal
