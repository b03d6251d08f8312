// Tensor: the value that programs compute with.
#pragma once

#include <spool/abstract/tensor_handle.h>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

namespace spool {

// One pointer to an immutable array, or to the error of the op that should have made it. Copies are cheap, and may
// be used and dropped on any thread.
class Tensor {
 public:
  // An undefined tensor. It stands for "none" in optional arguments, and is an error elsewhere.
  Tensor() = default;
  // A copy refers to the same array.
  Tensor(const Tensor& other) : handle_(other.handle_) {
    if (handle_ != nullptr) handle_->Retain();
  }
  Tensor(Tensor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  // Were these one function that takes a value, Clang 14 would never destroy the argument of `x = {}`.
  Tensor& operator=(const Tensor& other) & noexcept { return *this = Tensor(other); }
  Tensor& operator=(Tensor&& other) & noexcept {
    Tensor taken(std::move(other));
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~Tensor() {
    if (handle_ != nullptr) handle_->Release();
  }

  // Whether it has a value or an error.
  bool defined() const { return handle_ != nullptr; }
  // Whether there is a value. Either call counts as having seen the error, which is otherwise reported on stderr.
  // On a GPU, they wait if a queued op could still fail.
  bool ok() const { return status().ok(); }
  absl::Status status() const;

  // These are safe on a failed or undefined tensor, which looks like an f32 scalar.
  const TensorSpec& spec() const { return handle_ != nullptr ? handle_->spec() : NoSpec(); }
  DType dtype() const { return spec().dtype; }
  const Shape& shape() const { return spec().shape; }
  int rank() const { return shape().size(); }
  // The size of an axis, counted from the last if negative. 0 if there is no such axis, and -1 if the parts of a
  // tensor on a parallel device differ in it.
  int64_t dim(int64_t axis) const {
    if (axis < 0) axis += rank();
    return axis >= 0 && axis < rank() ? shape()[axis] : 0;
  }
  // The number of elements, or -1 if any size is.
  int64_t size() const { return handle_ != nullptr ? handle_->size() : 1; }
  // Where its elements are. An error and a C++ number are on no device.
  Device device() const { return handle_ != nullptr ? handle_->device() : Device(); }

  // The elements in row-major order, converted to T as Cast would. Reading has no effect on any derivative.
  template <class T>
  absl::StatusOr<std::vector<T>> ToVector() const;
  // The same, into `destination`, which must have size() elements.
  template <class T>
  absl::Status CopyTo(absl::Span<T> destination) const {
    return Read("CopyTo", DTypeOf<T>(), destination.data(), static_cast<int64_t>(destination.size()));
  }
  // The only element.
  template <class T>
  absl::StatusOr<T> Item() const {
    T value{};
    if (absl::Status status = Read("Item", DTypeOf<T>(), &value, 1); !status.ok()) return status;
    return value;
  }

  // Null if undefined.
  const AbstractTensorHandle* handle() const { return handle_; }

 private:
  friend class TensorArg;
  template <class Handle, class... Args>
  friend Tensor MakeTensor(Args&&... args);

  explicit Tensor(const AbstractTensorHandle* adopted) : handle_(adopted) {}
  static const TensorSpec& NoSpec();
  absl::Status Read(const char* function, DType as, void* destination, int64_t count) const;

  const AbstractTensorHandle* handle_ = nullptr;
};

// Creates a Handle and the first reference to it.
template <class Handle, class... Args>
Tensor MakeTensor(Args&&... args) {
  return Tensor(new Handle(std::forward<Args>(args)...));
}

// The dtype, the shape and the elements, such as "f32[3] [2, 4, 6]". A large tensor shows only its edges.
std::string ToString(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

namespace internal {
using TensorList = PooledVector<Tensor>;

// Whether the tensor has parts on several devices, and their sizes differ.
inline bool IsRagged(const Tensor& tensor) { return tensor.size() < 0; }
// For what cannot work on such a tensor.
absl::Status RaggedError(const Tensor& tensor);

inline bool IsPending(const Tensor& tensor) { return tensor.defined() && tensor.handle()->pending(); }
}  // namespace internal

}  // namespace spool
