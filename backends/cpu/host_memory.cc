#include <spool/backends/cpu/host_memory.h>

#include <absl/base/config.h>

#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace spool::internal {
namespace {

constexpr std::align_val_t kAlignment{64};

// With small pages, streaming through a large tensor spends much of its time on address translation.
void PreferHugePages([[maybe_unused]] void* block, [[maybe_unused]] int64_t bytes) {
#ifdef __linux__
  constexpr size_t kHugePage = 2 << 20;
  auto room = static_cast<size_t>(bytes);
  if (std::align(kHugePage, kHugePage, block, room) != nullptr) {
    madvise(block, room / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace

void* HostMemory::Obtain(int64_t bytes) {
  void* block = ::operator new(bytes, kAlignment, std::nothrow);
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
