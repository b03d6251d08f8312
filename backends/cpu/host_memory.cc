#include <spool/backends/cpu/host_memory.h>
#include <spool/base/platform/process.h>

#include <absl/base/config.h>

#include <memory>
#include <new>

namespace spool::internal {
namespace {

constexpr std::align_val_t kAlignment{64};

}  // namespace

void* HostMemory::Obtain(int64_t bytes) {
  if (bytes > PTRDIFF_MAX) return nullptr;
  void* block = ::operator new(bytes, kAlignment, std::nothrow);
  // With small pages, streaming through a large tensor spends much of its time on address translation.
  if (block != nullptr) PreferHugePages(block, bytes);
  return block;
}

void HostMemory::Return(void* block) { ::operator delete(block, kAlignment); }

bool HostMemory::wants_caching() const {
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  return false;
#else
  return true;
#endif
}

}  // namespace spool::internal
