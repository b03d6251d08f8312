// What Spool asks the operating system about its own process.
#pragma once

#include <cstdint>
#include <string>

namespace spool::internal {

// The value of an environment variable. Empty if it is not set.
std::string EnvironmentVariable(const char* name);

// The number of cores that this thread may run on.
int UsableCores();

// The number of cores that the process's quota of CPU time is worth, rounded up. INT_MAX if there is none. The first
// call reads files, which a program that runs only small ops need never do.
int QuotaCores();
// The same, from the files of the process's cgroups under `root`.
int CgroupCores(const std::string& root = "");

// Changes in the child of a fork, whose threads and connections are then its parent's. Counting starts at the first
// call.
int ForkCount();

// Asks for a block of memory to be kept in large pages, where there are any.
void PreferHugePages(void* block, int64_t bytes);

}  // namespace spool::internal
