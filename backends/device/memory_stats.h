// What a device reports about its memory.
#pragma once

#include <cstdint>

namespace spool {

// Counts the blocks that hold tensors' elements and kernels' scratch space, at their rounded-up sizes. CPU tensors of
// up to 64 bytes live inside their handles and are not counted.
struct MemoryStats {
  // The bytes in use now.
  int64_t live_bytes = 0;
  // The most that were live at once.
  int64_t peak_bytes = 0;
  // Freed, and kept for reuse.
  int64_t cached_bytes = 0;
};

}  // namespace spool
