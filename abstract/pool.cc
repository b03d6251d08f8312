#include <spool/abstract/pool.h>

#include <absl/base/config.h>

#include <bit>
#include <cstdint>
#include <new>
#include <utility>

namespace spool::internal {
namespace {

// AddressSanitizer can only see a use after free if blocks really are freed.
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr int64_t kBytesKeptPerThread = 0;
#else
constexpr int64_t kBytesKeptPerThread = int64_t{32} << 20;
#endif

constexpr size_t kLine = 64;
constexpr size_t kLargestSmallBlock = 2048;
constexpr size_t kSmallClasses = kLargestSmallBlock / kLine;

struct SizeClass {
  size_t index;
  int64_t bytes;
};

// Small blocks come in multiples of a cache line, and the rest in powers of two.
SizeClass ClassOf(size_t bytes) {
  if (bytes <= kLargestSmallBlock) [[likely]] {
    const size_t lines = bytes == 0 ? 1 : (bytes + kLine - 1) / kLine;
    return {lines, static_cast<int64_t>(lines * kLine)};
  }
  return {kSmallClasses + std::bit_width(bytes - 1), static_cast<int64_t>(std::bit_ceil(bytes))};
}

struct FreeBlock {
  FreeBlock* next;
};

// Has no destructor, so that it still works while other thread-local and static objects are destroyed.
struct FreeLists {
  FreeBlock* heads[kSmallClasses + 65];
  int64_t room;  // The bytes that may still be kept: none before the pool opens, and none after it closes.
  bool opened;
};
constinit thread_local FreeLists lists{};

void Delete(void* block) { ::operator delete (block, std::align_val_t{kLine}); }

struct CloseAtThreadExit {
  ~CloseAtThreadExit() {
    lists.room = 0;
    for (FreeBlock*& head : lists.heads) {
      while (head != nullptr) Delete(std::exchange(head, head->next));
    }
  }
};

[[gnu::noinline]] void* New(size_t bytes) {
  if (!std::exchange(lists.opened, true)) {
    thread_local const CloseAtThreadExit closer;
    lists.room = kBytesKeptPerThread;
  }
  return ::operator new (bytes, std::align_val_t{kLine});
}

}  // namespace

void* PoolAllocate(size_t bytes) {
  const SizeClass size = ClassOf(bytes);
  FreeLists& mine = lists;
  FreeBlock* block = mine.heads[size.index];
  if (block == nullptr) [[unlikely]]
    return New(size.bytes);
  mine.heads[size.index] = block->next;
  mine.room += size.bytes;
  return block;
}

void PoolFree(void* block, size_t bytes) noexcept {
  const SizeClass size = ClassOf(bytes);
  FreeLists& mine = lists;
  if (size.bytes > mine.room) [[unlikely]]
    return Delete(block);
  mine.room -= size.bytes;
  mine.heads[size.index] = new (block) FreeBlock{mine.heads[size.index]};
}

}  // namespace spool::internal
