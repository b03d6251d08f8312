// Watches a program for the two things that a control loop must not do.
#pragma once

#include <cstdint>

namespace spool::bench {

// The calls so far to malloc and its relatives.
int64_t Mallocs();

// From now on, the process is killed if this thread makes a system call, other than to end the process or to write to
// the standard output. False if the system cannot do that.
[[nodiscard]] bool ForbidSystemCalls();

}  // namespace spool::bench
