// Array: elements in a GPU's memory, or a C++ scalar, as the host's code sees them while it sets up kernels.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/backends/cuda/kernels/view.h>

#include <optional>

namespace spool::internal::cuda {

// It owns nothing, and its changed copies refer to the same elements.
struct Array {
  Array(void* first, const TensorSpec& spec)
      : data(first), dtype(spec.dtype), shape(spec.shape), strides(DenseStrides(spec.shape)) {}
  Array(Number value, DType as) : data(nullptr), number(value), dtype(as) {}
  // Stands for an operand that is left out.
  Array() : Array(0, DType::kF32) { number.reset(); }
  explicit Array(const StridedHandle& handle);
  // An undefined tensor gives one that is left out.
  explicit Array(const Tensor& tensor) : Array(tensor.defined() ? Array(ArrayOf(tensor)) : Array()) {}

  explicit operator bool() const { return data != nullptr || number.has_value(); }
  int rank() const { return shape.size(); }
  int64_t size() const { return shape.Product(); }
  int64_t bytes() const { return size() * SizeOf(dtype); }
  bool dense() const { return !number.has_value() && AreDense(shape, strides); }
  // From the first element in memory to the last, in elements.
  int64_t extent() const;
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  Array Broadcast(const Shape& larger) const;
  Array Permuted(const Axes& order) const;
  // Swaps the last two axes.
  Array Transposed() const;
  Array Slice(int64_t axis, int64_t start, int64_t length, int64_t step = 1) const;
  // Only for a dense array. The shape may have fewer elements.
  Array Reshaped(const Shape& other) const { return {data, {dtype, other}}; }
  // A complex array as pairs of real numbers, which is how kernels take it. Any other stays as it is.
  Array AsReal() const;

  // A row-major sequence of the elements.
  operator View() const;

  void* data;
  std::optional<Number> number;
  DType dtype;
  Shape shape;
  Dims strides;
};

}  // namespace spool::internal::cuda
