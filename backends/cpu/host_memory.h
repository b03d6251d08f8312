// The source of the memory for CPU tensors.
#pragma once

#include <spool/backends/device/allocator.h>

namespace spool::internal {

class HostMemory final : public MemorySource {
 public:
  void* Obtain(int64_t bytes) override;
  void Return(void* block) override;
  bool wants_caching() const override;
};

}  // namespace spool::internal
