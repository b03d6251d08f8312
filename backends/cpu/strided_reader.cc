#include <spool/backends/cpu/strided_reader.h>

#include <algorithm>
#include <cstring>

namespace spool::internal {
namespace {

template <int64_t kBytes>
void CopyRun(const char* source, int64_t source_step, char* destination, int64_t destination_step, int64_t count) {
  if (source_step == 0 && destination_step == kBytes) {
    char element[kBytes];
    std::memcpy(element, source, kBytes);
    if (std::count(element, element + kBytes, 0) == kBytes) return void(std::memset(destination, 0, count * kBytes));
    for (int64_t i = 0; i < count; ++i) std::memcpy(destination + i * kBytes, element, kBytes);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(destination + i * destination_step, source + i * source_step, kBytes);
    }
  }
}

}  // namespace

void CopyElements(int64_t element_bytes, const void* source, int64_t source_step, void* destination,
                  int64_t destination_step, int64_t count) {
  if (count == 0) return;
  const auto* from = static_cast<const char*>(source);
  auto* to = static_cast<char*>(destination);
  if (source_step == element_bytes && destination_step == element_bytes) {
    std::memcpy(to, from, count * element_bytes);
    return;
  }
  switch (element_bytes) {
    case 1: return CopyRun<1>(from, source_step, to, destination_step, count);
    case 2: return CopyRun<2>(from, source_step, to, destination_step, count);
    case 4: return CopyRun<4>(from, source_step, to, destination_step, count);
    default: return CopyRun<8>(from, source_step, to, destination_step, count);
  }
}

StridedReader::StridedReader(const StridedHandle& array)
    : StridedReader(array.data(), array.dtype(), array.shape(), array.strides()) {}

StridedReader::StridedReader(const void* data, DType dtype, const Shape& shape, const Dims& strides)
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
    steps_.push_back(0);
  }
}

const char* StridedReader::Address(int64_t position) const {
  const char* address = data_;
  const int outermost = sizes_.size() - 1;
  for (int axis = 0; axis < outermost; ++axis) {
    address += position % sizes_[axis] * steps_[axis];
    position /= sizes_[axis];
  }
  return address + position * steps_[outermost];
}

const void* StridedReader::Read(int64_t position, int64_t count, void* buffer) {
  if (sizes_.size() > 1 && position % sizes_[0] + count > sizes_[0]) {
    buffered_ = nullptr;
    Copy(position, count, buffer);
    return buffer;
  }
  const char* source = Address(position);
  if (steps_[0] == element_bytes_ || count == 1) return source;
  if (source != buffered_ || count > buffered_count_) {
    CopyElements(element_bytes_, source, steps_[0], buffer, element_bytes_, count);
    buffered_ = source;
    buffered_count_ = count;
  }
  return buffer;
}

void StridedReader::Copy(int64_t position, int64_t count, void* destination) const {
  auto* out = static_cast<char*>(destination);
  if (count == 0) return;
  if (sizes_.size() == 1) return CopyElements(element_bytes_, Address(position), steps_[0], out, element_bytes_, count);
  while (count > 0) {
    // Divides once for each matrix, and steps through its rows.
    int64_t column = position % sizes_[0];
    const char* row = Address(position - column);
    for (int64_t i = position / sizes_[0] % sizes_[1]; i < sizes_[1] && count > 0; ++i, row += steps_[1], column = 0) {
      const int64_t run = std::min(count, sizes_[0] - column);
      CopyElements(element_bytes_, row + column * steps_[0], steps_[0], out, element_bytes_, run);
      out += run * element_bytes_;
      position += run;
      count -= run;
    }
  }
}

}  // namespace spool::internal
