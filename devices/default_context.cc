#include <spool/devices/default_context.h>

namespace spool {

CpuContext& DefaultCpu() {
  // Never destroyed, so that tensors work in the destructors of static objects too.
  static CpuContext* const cpu = new CpuContext;
  return *cpu;
}

AbstractContext& DefaultContext() { return DefaultCpu(); }

}  // namespace spool
