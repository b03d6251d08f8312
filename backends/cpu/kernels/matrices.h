// A strided tensor as a batch of matrices.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/strided_reader.h>

namespace spool::internal {

class Matrices {
 public:
  explicit Matrices(const StridedHandle& array) : Matrices(array, array.shape()) {}
  // Its leading axes are broadcast to those of `shape`.
  Matrices(const StridedHandle& array, const Shape& shape)
      : count(shape.First(shape.size() - 2).Product()),
        rows(array.shape()[array.shape().size() - 2]),
        columns(array.shape().back()),
        dtype_(array.dtype()),
        strides_(array.strides().From(array.shape().size() - 2)),
        starts_(array.data(), array.dtype(), shape.First(shape.size() - 2),
                BroadcastStrides(array, shape).First(shape.size() - 2)) {}

  template <class T>
  MatrixView<T> At(int64_t index) const {
    return {reinterpret_cast<const T*>(starts_.Address(index)), strides_[0], strides_[1]};
  }

  AnyMatrix operator[](int64_t index) const {
    return {const_cast<char*>(starts_.Address(index)), dtype_, strides_[0], strides_[1]};
  }

  const int64_t count;
  const int64_t rows;
  const int64_t columns;

 private:
  DType dtype_;
  Dims strides_;
  StridedArray starts_;
};

}  // namespace spool::internal
