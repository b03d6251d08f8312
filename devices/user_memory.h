// Tensors from your own memory, and your own pointers into tensors. The type of the elements sets the dtype.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/ops/create.h>

#include <iterator>
#include <memory>
#include <optional>
#include <type_traits>

namespace spool {

struct BorrowOptions {
  // In elements, one for each axis. Row-major with no gaps, if absent.
  std::optional<Dims> strides = {};
  // Kept for as long as any tensor uses the memory.
  std::shared_ptr<const void> owner = {};
};

namespace internal {

template <class T>
concept Contiguous = requires(T& elements) {
  std::data(elements);
  std::size(elements);
};

// `count` is how many elements there are from `data`, if that is known.
Tensor BorrowElements(DType dtype, const void* data, std::optional<size_t> count, const Shape& shape,
                      const BorrowOptions& options);
// `tensor` itself, without finished transforms' wrappers, if it is stored on the CPU with that dtype.
absl::StatusOr<Tensor> OnHost(const char* function, const Tensor& tensor, DType dtype);

}  // namespace internal

// A copy, on the current device, of an array, a vector or a span: as a vector, or in row-major order.
template <internal::Contiguous Elements>
Tensor CopyOf(const Elements& elements) {
  return Constant(absl::MakeConstSpan(std::data(elements), std::size(elements)));
}
template <internal::Contiguous Elements>
Tensor CopyOf(const Elements& elements, const Shape& shape) {
  return Constant(absl::MakeConstSpan(std::data(elements), std::size(elements)), shape);
}

// A CPU tensor that reads the memory where it is. Spool never writes to it. You must keep it alive and unchanged for as
// long as that tensor is used, or a view of it, a variable that holds it, or a tape that has saved it.
template <internal::Contiguous Elements>
Tensor Borrow(Elements& elements, const Shape& shape, const BorrowOptions& options = {}) {
  using T = std::remove_cvref_t<decltype(*std::data(elements))>;
  return internal::BorrowElements(DTypeOf<T>(), std::data(elements), std::size(elements), shape, options);
}
template <internal::Contiguous Elements>
Tensor Borrow(Elements& elements) {
  return Borrow(elements, static_cast<int64_t>(std::size(elements)));
}
// The same from a pointer, whose bounds cannot be checked.
template <class Pointer>
requires std::is_pointer_v<Pointer> Tensor Borrow(const Pointer& data, const Shape& shape,
                                                  const BorrowOptions& options = {}) {
  return internal::BorrowElements(DTypeOf<std::remove_cvref_t<decltype(*data)>>(), data, {}, shape, options);
}

// Element [i, j, ...] is at data[i * strides[0] + j * strides[1] + ...], for as long as this lasts.
template <class T>
struct ElementView {
  // The first element.
  const T* data;
  // The size of each axis, and the step along it, in elements.
  Shape shape;
  Dims strides;
  // Keeps the elements alive.
  Tensor owner;
};

// The elements of a CPU tensor of that type, with no copy.
template <class T>
absl::StatusOr<ElementView<T>> ViewOf(const Tensor& tensor) {
  absl::StatusOr<Tensor> plain = internal::OnHost("ViewOf", tensor, DTypeOf<T>());
  if (!plain.ok()) return plain.status();
  const StridedHandle& array = internal::ArrayOf(*plain);
  return ElementView<T>{static_cast<const T*>(array.data()), array.shape(), array.strides(), *plain};
}

}  // namespace spool
