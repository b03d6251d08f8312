// Handles whose elements lie in memory: the base for devices' tensors, and C++ scalars on their way into an op.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>
#include <type_traits>

namespace spool {

// Element [i, j, ...] lies i * strides[0] + j * strides[1] + ... elements after data().
class StridedHandle : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"StridedHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return handle->kind().Is(kKind); }

  // The first element, in the memory of its device.
  void* data() const { return data_; }
  // Whether the elements are in row-major order with no gaps.
  bool dense() const { return dense_; }
  // The step between neighbours along each axis, in elements.
  Dims strides() const { return dense_ ? internal::DenseStrides(shape()) : strides_; }

 protected:
  // One constructor is for dense elements, and the other takes strides.
  StridedHandle(const Kind& kind, const TensorSpec& spec, Device device, void* data)
      : AbstractTensorHandle(kind, spec, device), data_(data) {}
  StridedHandle(const Kind& kind, const TensorSpec& spec, Device device, void* data, const Dims& strides);

  // For a handle that only describes memory to kernels, and that no tensor refers to.
  void set_data(void* data) { data_ = data; }

 private:
  void* data_;
  bool dense_ = true;
  Dims strides_;
};

namespace internal {
// The strides with which an array reads as a tensor of a larger shape.
Dims BroadcastStrides(const Shape& shape, const Dims& own, const Shape& larger);
inline Dims BroadcastStrides(const StridedHandle& array, const Shape& larger) {
  return BroadcastStrides(array.shape(), array.strides(), larger);
}

// For a tensor that is known to be stored on a device, or to be an immediate.
inline const StridedHandle& ArrayOf(const Tensor& tensor) { return *cast<StridedHandle>(tensor.handle()); }
}  // namespace internal

// A C++ bool, integer or floating-point number.
class Number {
 public:
  // It keeps the value exactly.
  template <class T>
  requires std::is_arithmetic_v<T> Number(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      dtype_ = DType::kF64;
      floating_ = static_cast<double>(value);
    } else {
      dtype_ = std::is_same_v<T, bool> ? DType::kBool : DType::kI64;
      integer_ = static_cast<int64_t>(value);
    }
  }

  // bool, i64 or f64.
  DType dtype() const { return dtype_; }
  // The nearest double.
  double ToDouble() const { return dtype_ == DType::kF64 ? floating_ : static_cast<double>(integer_); }
  // Writes the number as one element of `dtype`.
  void Store(DType dtype, void* destination) const;

 private:
  DType dtype_;
  union {
    double floating_;
    int64_t integer_;
  };
};

namespace internal {

// A number as a tensor of rank 0. It is on no device, and every device takes it as an input.
class ImmediateHandle final : public StridedHandle {
 public:
  static constexpr Kind kKind{"ImmediateHandle", &StridedHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  ImmediateHandle(Number number, DType dtype) : StridedHandle(kKind, {dtype, {}}, {}, element_), number_(number) {
    number.Store(dtype, element_);
  }
  // A c128.
  ImmediateHandle(double real, double imaginary);

  // Before it was rounded to dtype(): arithmetic on f16 and bf16 uses this, at the precision of f32.
  Number number() const { return number_; }

  absl::Status CopyToHost(void* destination) const override;

 private:
  Number number_;
  alignas(8) char element_[16];
};

inline Tensor Immediate(Number number, DType dtype) { return MakeTensor<ImmediateHandle>(number, dtype); }

}  // namespace internal

}  // namespace spool
