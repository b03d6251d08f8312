// Reads a strided tensor as if it were dense, a piece at a time.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/backends/cpu/strided_copy.h>

#include <cstdint>

namespace spool::internal {

// The number of elements that kernels work on at a time, so that their operands stay in the first-level cache.
inline constexpr int64_t kTile = 1024;

struct alignas(64) TileBuffer {
  char bytes[kTile * 8];
};

// Positions count elements in row-major order, once the axes are put in any `order` that is given.
class StridedArray {
 public:
  explicit StridedArray(const StridedHandle& array);
  StridedArray(const void* data, DType dtype, const Shape& shape, const Dims& strides);
  // The array is broadcast to `shape`.
  StridedArray(const StridedHandle& array, const Shape& shape, const Axes& order);

  // The elements, if they all lie in order with no gaps. Otherwise null.
  const char* dense() const { return sizes_.size() == 1 && steps_[0] == element_bytes_ ? data_ : nullptr; }

  // Where the element at `position` is.
  const char* Address(int64_t position) const;

  void Copy(const SimdKernels& simd, int64_t position, int64_t count, void* destination) const;

 protected:
  const char* data_;
  int64_t element_bytes_;
  // Innermost first, in bytes, with the axes merged that can be. There is at least one.
  Dims sizes_;
  Dims steps_;
};

// Writes all of `array` in row-major order, for a handle that has no device at hand.
void CopyInRowMajorOrder(const StridedHandle& array, void* destination);

// For one thread. It keeps the elements that it has gathered, for as long as they may be asked for again.
class StridedReader : public StridedArray {
 public:
  StridedReader(const SimdKernels& simd, const StridedArray& array);
  StridedReader(StridedReader&& other) noexcept;
  ~StridedReader();

  // How many elements, up to `limit`, are best read together from `position`: long rows are not crossed.
  int64_t Reach(int64_t position, int64_t limit) const {
    if (period_ > 0 || sizes_.size() == 1 || sizes_[0] < kLongRow) return limit;
    const int64_t left_in_row = sizes_[0] - position % sizes_[0];
    return left_in_row < limit ? left_in_row : limit;
  }

  // Points to at most a tile of elements, until the next call.
  const void* Read(int64_t position, int64_t count);

 private:
  static constexpr int64_t kLongRow = 96;
  static constexpr int64_t kLineBytes = 64;

  // These fill the cache with the elements from `position`. For Repeat, they are all the same.
  const void* Gather(int64_t position, int64_t count);
  void Repeat(int64_t position, int64_t count);
  char* CacheFor(int64_t position, int64_t count);

  const SimdKernels& simd_;
  // After how many elements a broadcast repeats, if that is soon. Otherwise 0.
  int64_t period_ = 0;
  // The size of a band of rows that are best gathered together, since their columns are dense. Otherwise 0.
  int64_t band_ = 0;
  // The cache holds the elements from the first of these positions up to the second.
  int64_t cached_begin_ = 0;
  int64_t cached_end_ = 0;
  int64_t last_end_ = 0;
  int64_t capacity_ = 0;
  char* cache_ = nullptr;
};

}  // namespace spool::internal
