#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/strided_reader.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace spool::internal {

StridedArray::StridedArray(const StridedHandle& array)
    : StridedArray(array.data(), array.dtype(), array.shape(), array.strides()) {}

StridedArray::StridedArray(const StridedHandle& array, const Shape& shape, const Axes& order)
    : StridedArray(array.data(), array.dtype(), shape.Permuted(order), BroadcastStrides(array, shape).Permuted(order)) {
}

StridedArray::StridedArray(const void* data, DType dtype, const Shape& shape, const Dims& strides)
    : data_(static_cast<const char*>(data)), element_bytes_(SizeOf(dtype)) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const int64_t step = strides[axis] * element_bytes_;
    if (!sizes_.empty() && step == steps_.back() * sizes_.back()) {
      sizes_.back() *= shape[axis];
    } else {
      sizes_.push_back(shape[axis]);
      steps_.push_back(step);
    }
  }
  if (sizes_.empty()) {
    sizes_.push_back(1);
    steps_.push_back(element_bytes_);
  }
}

const char* StridedArray::Address(int64_t position) const {
  const char* address = data_;
  const int outermost = sizes_.size() - 1;
  for (int axis = 0; axis < outermost; ++axis) {
    address += position % sizes_[axis] * steps_[axis];
    position /= sizes_[axis];
  }
  return address + position * steps_[outermost];
}

void StridedArray::Copy(const SimdKernels& simd, int64_t position, int64_t count, void* destination) const {
  auto* out = static_cast<char*>(destination);
  if (sizes_.size() == 1) return CopyElements(element_bytes_, Address(position), steps_[0], out, element_bytes_, count);
  while (count > 0) {
    const int64_t column = position % sizes_[0];
    const int64_t columns = std::min(count, sizes_[0] - column);
    const int64_t rows =
        columns < sizes_[0] ? 1 : std::min(count / columns, sizes_[1] - position / columns % sizes_[1]);
    CopyMatrix(simd, element_bytes_, rows, columns, {Address(position), steps_[1], steps_[0]},
               {out, columns * element_bytes_, element_bytes_});
    out += rows * columns * element_bytes_;
    position += rows * columns;
    count -= rows * columns;
  }
}

void CopyInRowMajorOrder(const StridedHandle& array, void* destination) {
  if (array.size() == 0) return;
  if (array.dense()) return void(std::memcpy(destination, array.data(), array.size() * SizeOf(array.dtype())));
  static const SimdKernels kPortable = BestSimdKernels(InstructionSet::kSse4);
  StridedArray(array).Copy(kPortable, 0, array.size(), destination);
}

StridedReader::StridedReader(const SimdKernels& simd, const StridedArray& array) : StridedArray(array), simd_(simd) {
  constexpr int64_t kMaxBandBytes = 4 << 20;
  const int64_t size = sizes_.Product();
  if (size == 0) return;
  if (steps_.back() == 0 && size / sizes_.back() <= kTile / 2) {
    period_ = size / sizes_.back();
  } else if (sizes_.size() > 1 && sizes_[0] >= kLongRow && steps_[1] == element_bytes_ &&
             std::abs(steps_[0]) > element_bytes_) {
    const int64_t rows = std::min({sizes_[1], kLineBytes / element_bytes_, kMaxBandBytes / element_bytes_ / sizes_[0]});
    if (rows > 1) band_ = rows * sizes_[0];
  }
  capacity_ = std::min(size, std::max(kTile + period_, band_));
}

StridedReader::StridedReader(StridedReader&& other) noexcept
    : StridedArray(other), simd_(other.simd_), period_(other.period_), band_(other.band_), capacity_(other.capacity_) {}

StridedReader::~StridedReader() {
  if (cache_ != nullptr) PoolAllocator<char>().deallocate(cache_, capacity_ * element_bytes_ + kLineBytes);
}

char* StridedReader::CacheFor(int64_t position, int64_t count) {
  if (cache_ == nullptr) cache_ = PoolAllocator<char>().allocate(capacity_ * element_bytes_ + kLineBytes);
  cached_begin_ = position;
  cached_end_ = position + count;
  return cache_;
}

const void* StridedReader::Gather(int64_t position, int64_t count) {
  Copy(simd_, position, count, CacheFor(position, count));
  return cache_;
}

void StridedReader::Repeat(int64_t position, int64_t count) {
  const char* const element = Address(position);
  const auto repeated = [&]<class T>(T bits) {
    std::memcpy(&bits, element, sizeof(T));
    return UINT64_MAX / std::numeric_limits<T>::max() * bits;
  };
  const uint64_t pattern = element_bytes_ == 4   ? repeated(uint32_t{})
                           : element_bytes_ == 8 ? repeated(uint64_t{})
                           : element_bytes_ == 2 ? repeated(uint16_t{})
                                                 : repeated(uint8_t{});
  simd_.fill(pattern, (count * element_bytes_ + kLineBytes - 1) / kLineBytes, CacheFor(position, count));
}

const void* StridedReader::Read(int64_t position, int64_t count) {
  if (period_ > 0) {
    const int64_t start = period_ > 1 ? position % period_ : 0;
    if (start + count > cached_end_) Gather(0, std::min(capacity_, count + period_ - 1));
    return cache_ + start * element_bytes_;
  }
  const bool follows = std::exchange(last_end_, position + count) == position;
  if (position >= cached_begin_ && position + count <= cached_end_)
    return cache_ + (position - cached_begin_) * element_bytes_;
  const int64_t column = sizes_.size() > 1 ? position % sizes_[0] : position;
  if (column + count > sizes_[0]) return Gather(position, count);
  if (steps_[0] == element_bytes_) return Address(position);
  if (steps_[0] == 0) {
    // Any part of the row is the same.
    if (cached_begin_ < position - column || cached_end_ > position - column + sizes_[0] ||
        cached_end_ - cached_begin_ < count) {
      Repeat(position, count);
    }
    return cache_;
  }
  return Gather(position, band_ > 0 && follows && column == 0 ? std::min(band_, sizes_.Product() - position) : count);
}

}  // namespace spool::internal
