#include <spool/devices/default_context.h>
#include <spool/devices/placement_context.h>

namespace spool {

CpuContext& DefaultCpu() {
  static auto* const cpu = new CpuContext;
  return *cpu;
}

AbstractContext& DefaultContext() { return PlacementContext::Default(); }

}  // namespace spool
