// Eigen's matrices and vectors, to and from tensors. Only a program that includes this header needs Eigen.
#pragma once

#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/devices/user_memory.h>

#include <Eigen/Core>

namespace spool {

// In both of these, a type that is a vector gives rank 1, and any other gives rank 2.

// A copy of any expression, on the current device.
template <class Derived>
Tensor CopyOfEigen(const Eigen::DenseBase<Derived>& expression) {
  const Eigen::Array<typename Derived::Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> rows = expression;
  return Derived::IsVectorAtCompileTime ? CopyOf(rows) : CopyOf(rows, {rows.rows(), rows.cols()});
}

// Borrow, for a matrix, an array, a map or a block of one.
template <class Derived>
Tensor BorrowEigen(const Eigen::DenseBase<Derived>& dense) {
  static_assert(Derived::Flags & Eigen::DirectAccessBit, "This expression has no memory to borrow: use CopyOfEigen");
  const Derived& x = dense.derived();
  if (Derived::IsVectorAtCompileTime) return Borrow(x.data(), x.size(), {.strides = Dims(x.innerStride())});
  return Borrow(x.data(), {x.rows(), x.cols()}, {.strides = Dims{x.rowStride(), x.colStride()}});
}
template <class Derived>
Tensor BorrowEigen(const Eigen::PlainObjectBase<Derived>&& temporary) = delete;

// An Eigen::Map that keeps its tensor alive.
template <class T>
class TensorMatrix : public Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                                       Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>> {
 public:
  // For a view of rank 2.
  explicit TensorMatrix(const ElementView<T>& view)
      : TensorMatrix::Map(view.data, view.shape[0], view.shape[1],
                          Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>(view.strides[0], view.strides[1])),
        owner_(view.owner) {}

 private:
  Tensor owner_;
};

// The elements of a CPU tensor of up to two axes, with no copy. A vector is a column.
template <class T>
absl::StatusOr<TensorMatrix<T>> AsEigen(const Tensor& tensor) {
  absl::StatusOr<ElementView<T>> view = ViewOf<T>(tensor);
  if (!view.ok()) return view.status();
  if (tensor.rank() > 2) return ReportError(internal::Invalid("AsEigen: ", tensor, " has more than two axes"));
  while (view->shape.size() < 2) {
    view->shape.push_back(1);
    view->strides.push_back(1);
  }
  return TensorMatrix<T>(*view);
}

}  // namespace spool
