#include <spool/devices/default_context.h>
#include <spool/devices/placement_context.h>

namespace spool {

CpuContext& DefaultCpu() { return internal::PlacementContext::Default().cpu(); }

AbstractContext& DefaultContext() { return internal::PlacementContext::Default(); }

}  // namespace spool
