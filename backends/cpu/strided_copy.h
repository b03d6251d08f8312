// Copies elements between any two layouts.
#pragma once

#include <spool/abstract/shape.h>

#include <cstdint>

namespace spool::internal {

class CpuDevice;
struct SimdKernels;

// One side of a copy. Its steps are in bytes.
template <class Byte>
struct MatrixSide {
  Byte* data;
  int64_t row_step;
  int64_t column_step;
};

// Copies `count` elements of `element_bytes` each, where both sides step by a number of bytes.
void CopyElements(int64_t element_bytes, const void* source, int64_t source_step, void* destination,
                  int64_t destination_step, int64_t count);

// On this thread. It goes in tiles where the two sides disagree, and down the columns where the rows are short.
void CopyMatrix(const SimdKernels& simd, int64_t element_bytes, int64_t rows, int64_t columns,
                MatrixSide<const char> from, MatrixSide<char> to);

// The same, with steps in elements.
template <class T>
void CopyMatrix(const SimdKernels& simd, int64_t rows, int64_t columns, MatrixSide<const T> from, MatrixSide<T> to) {
  constexpr int64_t kBytes = sizeof(T);
  CopyMatrix(simd, kBytes, rows, columns,
             {reinterpret_cast<const char*>(from.data), from.row_step * kBytes, from.column_step * kBytes},
             {reinterpret_cast<char*>(to.data), to.row_step * kBytes, to.column_step * kBytes});
}

// A matrix of any dtype. Its strides are in elements.
struct AnyMatrix {
  AnyMatrix From(int64_t row, int64_t column) const {
    const int64_t offset = (row * row_stride + column * column_stride) * SizeOf(dtype);
    return {static_cast<char*>(data) + offset, dtype, row_stride, column_stride};
  }
  AnyMatrix Transposed() const { return {data, dtype, column_stride, row_stride}; }

  void* data;
  DType dtype;
  int64_t row_stride;
  int64_t column_stride;
};

// CopyMatrix, with a conversion to the dtype of `to`, whose rows are dense.
void ConvertMatrix(const SimdKernels& simd, int64_t rows, int64_t columns, AnyMatrix from, AnyMatrix to);

// On as many threads as it is worth. The strides are in elements, and those of the source may be zero or negative.
void CopyStrided(const CpuDevice& device, const TensorSpec& spec, const void* source, const Dims& source_strides,
                 void* destination, const Dims& destination_strides);

}  // namespace spool::internal
