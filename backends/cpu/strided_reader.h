// Reads a strided tensor as if it were dense, a piece at a time.
#pragma once

#include <spool/abstract/strided_handle.h>

#include <cstdint>

namespace spool::internal {

// The number of elements that kernels work on at a time, so that their operands stay in the first-level cache.
inline constexpr int64_t kTile = 1024;

struct alignas(64) TileBuffer {
  char bytes[kTile * 8];
};

// Positions count elements in row-major order.
class StridedReader {
 public:
  StridedReader() = default;
  explicit StridedReader(const StridedHandle& array);
  StridedReader(const void* data, DType dtype, const Shape& shape, const Dims& strides);

  // How many elements, up to `limit`, are best read together from `position`: long rows are not crossed.
  int64_t Reach(int64_t position, int64_t limit) const {
    constexpr int64_t kLongRow = 48;
    if (sizes_.size() == 1 || sizes_[0] < kLongRow) return limit;
    const int64_t left_in_row = sizes_[0] - position % sizes_[0];
    return left_in_row < limit ? left_in_row : limit;
  }

  // Points to `count` elements: in place if they are adjacent, and otherwise in `buffer`, which must hold them, be
  // the same one each time and be left alone in between.
  const void* Read(int64_t position, int64_t count, void* buffer);

  void Copy(int64_t position, int64_t count, void* destination) const;

  // The elements, if they all lie in order with no gaps. Otherwise null.
  const char* dense() const { return sizes_.size() == 1 && steps_[0] == element_bytes_ ? data_ : nullptr; }

  // Where the element at `position` is.
  const char* Address(int64_t position) const;

 private:
  const char* data_ = nullptr;
  int64_t element_bytes_ = 0;
  // Innermost first, in bytes, with the axes merged that can be. There is at least one.
  Dims sizes_;
  Dims steps_;
  // The piece of one row that the buffer holds, which a broadcast asks for again and again.
  const char* buffered_ = nullptr;
  int64_t buffered_count_ = 0;
};

// Copies `count` elements of `element_bytes` each, where both sides step by a number of bytes.
void CopyElements(int64_t element_bytes, const void* source, int64_t source_step, void* destination,
                  int64_t destination_step, int64_t count);

}  // namespace spool::internal
