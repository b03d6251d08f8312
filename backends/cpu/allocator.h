// The caching allocator for the elements of CPU tensors.
#pragma once

#include <spool/backends/cpu/memory_stats.h>

#include <array>
#include <cstdint>
#include <mutex>
#include <utility>

namespace spool::internal {

class CpuAllocator;

// Owns one block, aligned to 64 bytes. It may be destroyed on any thread, and after its allocator is released.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_class_(other.size_class_), allocator_(other.allocator_) {}
  Buffer& operator=(Buffer&&) = delete;
  ~Buffer();

  // Null if the allocation failed.
  void* data() const { return data_; }

 private:
  friend class CpuAllocator;
  Buffer(void* data, int size_class, CpuAllocator* allocator)
      : data_(data), size_class_(size_class), allocator_(allocator) {}

  void* data_ = nullptr;
  int size_class_ = 0;
  CpuAllocator* allocator_ = nullptr;
};

// Keeps freed blocks in lists by size, so a loop that repeats its shapes stops asking the system for memory.
class CpuAllocator {
 public:
  static CpuAllocator* Create() { return new CpuAllocator; }
  // Gives up the owner's use. The allocator goes when its last block does.
  void Release();

  Buffer Allocate(int64_t bytes);

  MemoryStats stats() const;
  void ResetPeak();
  void ReleaseCache();

 private:
  friend class Buffer;
  struct FreeBlock {
    FreeBlock* next;
  };
  static constexpr int kNumClasses = 512;

  CpuAllocator() = default;
  ~CpuAllocator() = default;

  void Free(void* block, int size_class);
  void* AllocateFresh(int64_t bytes);
  void DropCache();

  mutable std::mutex mutex_;
  std::array<FreeBlock*, kNumClasses> cache_ = {};
  MemoryStats stats_;
  // Unlike the peak in the statistics, never reset.
  int64_t high_water_ = 0;
  bool released_ = false;
};

inline Buffer::~Buffer() {
  if (data_ != nullptr) allocator_->Free(data_, size_class_);
}

}  // namespace spool::internal
