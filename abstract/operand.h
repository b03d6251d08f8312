// Parameter types that take a tensor without counting a reference, and that notice when the caller gives it up.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensor.h>
#include <spool/abstract/variable.h>

#include <optional>
#include <type_traits>
#include <utility>

namespace spool {

// Borrows an lvalue, which must outlive it, and takes over an rvalue. An op may then write its result over a tensor
// that nothing else refers to.
class TensorArg {
 public:
  TensorArg() = default;
  // The first borrows its tensor, and the second takes it over.
  TensorArg(const Tensor& borrowed) : tensor_(borrowed.handle_), owned_(false) {}
  TensorArg(Tensor&& taken) : tensor_(std::move(taken)) {}
  // Such as `condition ? Exp(x) : x`, which must not be borrowed: it does not last.
  TensorArg(const Tensor&& temporary) : tensor_(temporary) {}
  // These pass on the reference, if there is one.
  TensorArg(TensorArg&& other) noexcept : tensor_(std::move(other.tensor_)), owned_(other.owned_) {}
  TensorArg& operator=(TensorArg&& other) noexcept {
    std::swap(tensor_.handle_, other.tensor_.handle_);
    std::swap(owned_, other.owned_);
    forwarded_ = false;
    return *this;
  }
  ~TensorArg() {
    if (!owned_) tensor_.handle_ = nullptr;
  }

  // The tensor, whether it is borrowed or owned.
  const Tensor& tensor() const { return tensor_; }
  // Whether this holds a reference, rather than borrowing one.
  bool owned() const { return owned_; }
  // Whether this is the last reference.
  bool expiring() const { return owned_ && tensor_.defined() && tensor_.handle()->unique(); }
  // Hands the reference on, if there is one, and keeps borrowing the tensor.
  TensorArg Forward() {
    TensorArg result(std::as_const(tensor_));
    result.owned_ = forwarded_ = std::exchange(owned_, false);
    return result;
  }
  // Undoes Forward, whose result is now `handed`. If that was used up, this becomes undefined.
  void TakeBack(TensorArg& handed) {
    if (forwarded_) *this = handed.owned_ ? handed.Forward() : TensorArg();
  }
  // Like Forward, but counts a new reference for a borrowed tensor.
  Tensor Take() { return std::exchange(owned_, false) ? Tensor(tensor_.handle_) : tensor_; }

 private:
  Tensor tensor_;
  bool owned_ = true;
  bool forwarded_ = false;
};

// An argument of an elementwise function: a tensor, the present value of a variable, or a C++ scalar. It is meant
// for parameters; do not store one.
class Operand {
 public:
  // Each kind of argument converts to one by itself.
  Operand(const Tensor& tensor) : arg_(tensor) {}
  Operand(Tensor&& tensor) : arg_(std::move(tensor)) {}
  Operand(const Tensor&& tensor) : arg_(Tensor(tensor)) {}
  Operand(const Variable& variable) : arg_(variable.Read()) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : number_(number) {}
  Operand(Number number) : number_(number) {}
  template <internal::ComplexNumber T>
  Operand(const T& z) : arg_(MakeTensor<internal::ImmediateHandle>(z.real(), z.imag())) {}

  // Empty unless it is a real number.
  const std::optional<Number>& number() const { return number_; }
  // Undefined for a real number.
  const Tensor& tensor() const { return arg_.tensor(); }
  TensorArg& arg() { return arg_; }
  // For using it more than once. This one must outlive the result.
  Operand Borrow() const {
    Operand borrowed(tensor());
    borrowed.number_ = number_;
    return borrowed;
  }

 private:
  TensorArg arg_;
  std::optional<Number> number_;
};

}  // namespace spool
