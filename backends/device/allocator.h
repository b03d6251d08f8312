// The caching allocator for the elements of tensors, on any device.
#pragma once

#include <spool/backends/device/heap.h>
#include <spool/backends/device/memory_stats.h>

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace spool::internal {

// Where an allocator gets its blocks.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  // A block aligned to at least 64 bytes, or null.
  virtual void* Obtain(int64_t bytes) = 0;
  virtual void Return(void* block) = 0;
  // If not, each block has the exact size that was asked for, and is returned as soon as it is freed.
  virtual bool wants_caching() const { return true; }
  // If so, cached blocks are split and joined, which is slower and wastes less.
  virtual bool wants_splitting() const { return false; }
};

class Allocator;

// Owns one block. It may be destroyed on any thread, and after its allocator is released.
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
  friend class Allocator;

  Buffer(void* data, int size_class, Allocator* allocator)
      : data_(data), size_class_(size_class), allocator_(allocator) {}

  void* data_ = nullptr;
  int size_class_ = 0;
  Allocator* allocator_ = nullptr;
};

// Keeps freed blocks in lists by size, so a loop that repeats its shapes stops asking the source for memory. It never
// touches a block. On a device that runs its work in order, one can be reused while earlier work on it is queued.
class Allocator {
 public:
  static Allocator* Create(std::unique_ptr<MemorySource> source) { return new Allocator(std::move(source)); }
  // Gives up the owner's use. The allocator goes when its last block does.
  void Release();

  Buffer Allocate(int64_t bytes);

  bool splits() const { return splits_; }
  MemoryStats stats() const;
  void ResetPeak();
  void ReleaseCache();
  // On the live and the cached bytes together.
  void SetLimit(int64_t bytes);
  // For testing what follows: all allocations fail after this many more. Gives whether any has since the last call.
  bool FailAfter(int64_t count);

 private:
  friend class Buffer;

  // There is room in `free` for every block of the class, so that freeing one cannot fail.
  struct SizeClass {
    std::vector<void*> free;
    size_t blocks = 0;
  };

  static constexpr int kNumClasses = 512;

  explicit Allocator(std::unique_ptr<MemorySource> source)
      : source_(std::move(source)), caches_(source_->wants_caching()), splits_(source_->wants_splitting()) {}
  ~Allocator() = default;

  void Free(void* block, int size_class);
  void* FromClass(SizeClass& size, int64_t rounded, int64_t bytes);
  void* FromHeap(Heap& heap, int64_t rounded);
  void* Obtain(int64_t counted, int64_t bytes);
  void DropCache();

  std::unique_ptr<MemorySource> source_;
  bool caches_;
  bool splits_;
  mutable std::mutex mutex_;
  std::array<SizeClass, kNumClasses> classes_;
  // In their place, if it splits. Small blocks have their own, so that one does not hold on to a large segment.
  std::array<Heap, 2> heaps_;
  MemoryStats stats_;
  // Unlike the peak in the statistics, never reset.
  int64_t high_water_ = 0;
  int64_t limit_ = INT64_MAX;
  int64_t allowed_ = INT64_MAX;
  bool released_ = false;
};

inline Buffer::~Buffer() {
  if (data_ != nullptr) allocator_->Free(data_, size_class_);
}

}  // namespace spool::internal
