// The context that ops run in when a thread has set none.
#pragma once

#include <spool/backends/cpu/cpu_context.h>

namespace spool {

// The CPU behind DefaultContext, for its thread count and its memory counters. It lasts as long as the process.
CpuContext& DefaultCpu();

}  // namespace spool
