// Per-thread free lists for handles, operations and other bookkeeping, so that a warm loop never calls malloc.
#pragma once

#include <cstddef>
#include <vector>

namespace spool::internal {

// Blocks are aligned to 64 bytes. One may be freed on any thread, at any time, with the size that it was asked for.
void* PoolAllocate(size_t bytes);
void PoolFree(void* block, size_t bytes) noexcept;

// A base for classes whose objects come from the pool.
struct Pooled {
  static void* operator new(size_t bytes) { return PoolAllocate(bytes); }  // NOLINT(misc-new-delete-overloads)
  static void operator delete(void* block, size_t bytes) { PoolFree(block, bytes); }
};

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>&) {}

  T* allocate(size_t count) { return static_cast<T*>(PoolAllocate(count * sizeof(value_type))); }
  void deallocate(T* block, size_t count) { PoolFree(block, count * sizeof(value_type)); }

  friend bool operator==(PoolAllocator, PoolAllocator) { return true; }
};

template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

}  // namespace spool::internal
