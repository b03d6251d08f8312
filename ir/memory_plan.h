// Places blocks with known lifetimes in one arena.
#pragma once

#include <absl/types/span.h>

#include <cstdint>

namespace spool::internal {

struct PlannedBlock {
  int64_t bytes;
  // It is needed at both of these times, and between them.
  int first;
  int last;
  // A multiple of 64.
  int64_t offset = 0;
};

// Sets the offsets, and gives the size of the arena.
int64_t PlanMemory(absl::Span<PlannedBlock> blocks);

}  // namespace spool::internal
