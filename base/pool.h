// Per-thread free lists for handles, operations and other bookkeeping, so that a warm loop never calls malloc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace spool::internal {

// Blocks are aligned to 64 bytes. One may be freed on any thread, at any time, with the size that it was asked for.
// The pool has no destructor, so that it still works while other thread-local and static objects are destroyed.
class Pool {
 public:
  void* Allocate(size_t bytes) {
    const SizeClass size = ClassOf(bytes);
    FreeBlock* block = heads_[size.index];
    if (block == nullptr) [[unlikely]] {
      return New(size.bytes);
    }
    heads_[size.index] = block->next;
    room_ += size.bytes;
    return block;
  }

  void Free(void* block, size_t bytes) noexcept {
    const SizeClass size = ClassOf(bytes);
    if (size.bytes > room_) [[unlikely]] {
      return Delete(block);
    }
    room_ -= size.bytes;
    heads_[size.index] = new (block) FreeBlock{heads_[size.index]};
  }

  // Frees the blocks that it keeps, and keeps no more.
  void Close();

 private:
  struct SizeClass {
    size_t index;
    size_t bytes;
  };
  struct FreeBlock {
    FreeBlock* next;
  };

  static constexpr size_t kLine = 64;
  static constexpr size_t kSmallClasses = 32;

  // Small blocks come in multiples of a cache line, and the rest in powers of two.
  static SizeClass ClassOf(size_t bytes) {
    const size_t lines = bytes == 0 ? 1 : (bytes - 1) / kLine + 1;
    return lines <= kSmallClasses ? SizeClass{lines, lines * kLine} : LargeClassOf(bytes);
  }
  static SizeClass LargeClassOf(size_t bytes);
  void* New(size_t bytes);
  static void Delete(void* block);

  FreeBlock* heads_[kSmallClasses + 65] = {};
  // The bytes that may still be kept: none before the first allocation, and none once the thread is ending.
  size_t room_ = 0;
  bool opened_ = false;
};

#if defined(__MINGW32__) && !defined(__clang__)
// That compiler frees a thread's storage before it runs the destructors, which would lose the lists.
#define SPOOL_POOL_IS_ON_THE_HEAP
Pool& ThisThreadsPool();
#else
extern constinit thread_local Pool this_threads_pool;
inline Pool& ThisThreadsPool() { return this_threads_pool; }
#endif

// A base for classes whose objects come from the pool.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized delete is its pair.
  static void* operator new(size_t bytes) { return ThisThreadsPool().Allocate(bytes); }
  static void operator delete(void* block, size_t bytes) { ThisThreadsPool().Free(block, bytes); }
};

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>&) {}

  T* allocate(size_t count) { return static_cast<T*>(ThisThreadsPool().Allocate(count * sizeof(T[1]))); }
  void deallocate(T* block, size_t count) { ThisThreadsPool().Free(block, count * sizeof(T[1])); }

  friend bool operator==(PoolAllocator, PoolAllocator) { return true; }
};

template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

}  // namespace spool::internal
