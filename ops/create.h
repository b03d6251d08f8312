// Functions that make tensors from C++ values.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensor.h>

#include <absl/types/span.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

namespace spool {
namespace internal {
// A null shape means a vector.
Tensor FromHost(DType dtype, const void* values, size_t count, const Shape* shape);
}  // namespace internal

// A copy of `values`, as a vector or in row-major order. Their type sets the dtype.
template <class T>
Tensor Constant(absl::Span<const T> values) {
  return internal::FromHost(DTypeOf<T>(), values.data(), values.size(), nullptr);
}
template <class T>
Tensor Constant(absl::Span<const T> values, const Shape& shape) {
  return internal::FromHost(DTypeOf<T>(), values.data(), values.size(), &shape);
}
template <class T>
Tensor Constant(std::initializer_list<T> values) {
  return Constant(absl::Span<const T>(values));
}
template <class T>
Tensor Constant(std::initializer_list<T> values, const Shape& shape) {
  return Constant(absl::Span<const T>(values), shape);
}
template <class T>
Tensor Constant(const std::vector<T>& values) {
  return Constant(absl::Span<const T>(values));
}
template <class T>
Tensor Constant(const std::vector<T>& values, const Shape& shape) {
  return Constant(absl::Span<const T>(values), shape);
}

// A tensor of rank 0. The type sets the dtype: Scalar(2.0) is f64, and Scalar(2.0f) is f32.
template <class T>
Tensor Scalar(T value) {
  return Constant<T>({value}, Shape());
}

// One value everywhere. It is stored once, whatever the shape.
Tensor Full(const Shape& shape, Number value, DType dtype = DType::kF32);
Tensor Zeros(const Shape& shape, DType dtype = DType::kF32);
Tensor Ones(const Shape& shape, DType dtype = DType::kF32);
// The same with the shape and dtype of `like`, on which the result does not depend.
Tensor FullLike(const Tensor& like, Number value);
Tensor ZerosLike(const Tensor& like);
Tensor OnesLike(const Tensor& like);

// These three refuse a dtype that cannot hold their first and last values.

// 0, 1, ..., count - 1.
Tensor Arange(int64_t count, DType dtype = DType::kI64);
// start, start + step, ..., up to but not including `stop`. The dtype is i64 if all three are integers, and else f32.
Tensor Arange(Number start, Number stop, Number step = 1, std::optional<DType> dtype = {});
// `count` evenly spaced values from `start` to `stop`, both included.
Tensor Linspace(double start, double stop, int64_t count, DType dtype = DType::kF32);
// The identity matrix, [size, size].
Tensor Eye(int64_t size, DType dtype = DType::kF32);

}  // namespace spool
