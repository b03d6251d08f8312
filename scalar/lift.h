// Lift: turns a function of Reals into a function of tensors.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensor.h>
#include <spool/scalar/eigen_traits.h>
#include <spool/scalar/lifted_base.h>

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <tuple>

namespace spool {

struct LiftOptions {
  // How many paths through the branches a compiled call keeps. Any other still gives the right result, at about the
  // eager speed.
  int cache_size = 64;
};

namespace internal {

template <class T>
concept EigenDense = requires {
  typename T::PlainObject;
};

// How a C++ type is made from a RealArray. This is for std::vector and std::array.
template <class T>
struct FromReals {
  static constexpr RealParameter kParameter = [] {
    if constexpr (requires { std::tuple_size<T>::value; })
      return RealParameter{RealParameter::kVector, std::tuple_size_v<T>};
    return RealParameter{RealParameter::kVector};
  }();

  static T Make(const RealArray& array) {
    T made;
    if constexpr (kParameter.rows < 0) made.resize(array.elements.size());
    std::ranges::copy(array.elements, made.begin());
    return made;
  }
};

template <>
struct FromReals<Real> {
  static constexpr RealParameter kParameter{RealParameter::kScalar};

  static Real Make(const RealArray& array) { return array.elements[0]; }
};

template <EigenDense T>
struct FromReals<T> {
  using Plain = typename T::PlainObject;
  static_assert(std::is_same_v<typename T::Scalar, Real>, "The parameters of a lifted function are made of Real");
  static constexpr RealParameter kParameter =
      Plain::IsVectorAtCompileTime
          ? RealParameter{RealParameter::kVector, Plain::SizeAtCompileTime, Plain::MaxSizeAtCompileTime}
          : RealParameter{RealParameter::kMatrix, Plain::RowsAtCompileTime, Plain::MaxRowsAtCompileTime,
                          Plain::ColsAtCompileTime, Plain::MaxColsAtCompileTime};

  static Plain Make(const RealArray& array) {
    Plain made;
    if constexpr (Plain::IsVectorAtCompileTime) {
      made.resize(std::ssize(array.elements));
    } else {
      made.resize(array.shape[0], array.shape[1]);
    }
    for (Eigen::Index row = 0; row < made.rows(); ++row) {
      for (Eigen::Index column = 0; column < made.cols(); ++column)
        made(row, column) = array.elements[row * made.cols() + column];
    }
    return made;
  }
};

// Whether a result stands for several tensors.
template <class T>
inline constexpr bool kHasParts = false;
template <class... Parts>
inline constexpr bool kHasParts<std::tuple<Parts...>> = true;
template <class First, class Second>
inline constexpr bool kHasParts<std::pair<First, Second>> = true;

template <class T>
RealArray ToReals(const T& result) {
  if constexpr (EigenDense<T>) {
    const auto& plain = result.eval();
    RealArray array{T::IsVectorAtCompileTime ? Shape(plain.size()) : Shape{plain.rows(), plain.cols()}, {}};
    array.elements.reserve(plain.size());
    for (Eigen::Index row = 0; row < plain.rows(); ++row) {
      for (Eigen::Index column = 0; column < plain.cols(); ++column) array.elements.emplace_back(plain(row, column));
    }
    return array;
  } else if constexpr (RealOrNumber<T>) {
    return {Shape(), {result}};
  } else {
    return {std::ssize(result), {result.begin(), result.end()}};
  }
}

template <class Result, class... Parameters>
std::tuple<std::decay_t<Parameters>...> ParametersOf(const std::function<Result(Parameters...)>&);

template <class>
using AnyVector = Eigen::VectorX<Real>;

// A tuple of the types that F takes. A generic one gets a vector for each argument.
template <class F, class... Args>
struct LiftedParameters {
  using Type = std::tuple<AnyVector<Args>...>;
};
template <class F, class... Args>
requires requires(F f) { std::function(f); }
struct LiftedParameters<F, Args...> {
  using Type = decltype(ParametersOf(std::function(std::declval<F>())));
};

template <class F, class Parameters>
struct LiftedCall;

template <class F, class... Parameters>
struct LiftedCall<F, std::tuple<Parameters...>> {
  using Values = std::tuple<decltype(FromReals<Parameters>::Make({}))...>;
  using Result = std::decay_t<decltype(std::apply(std::declval<const F&>(), std::declval<Values&>()))>;

  static absl::Status Invoke(const void* f, absl::Span<const RealArray> arguments, PooledVector<RealArray>& results) {
    size_t next = 0;
    for (const RealParameter& parameter : {FromReals<Parameters>::kParameter...}) {
      if (absl::Status fit = parameter.Check(arguments[next].shape, next); !fit.ok()) return fit;
      ++next;
    }
    // A result may be an expression that refers to these.
    Values values = [&]<size_t... kPosition>(std::index_sequence<kPosition...>) {
      return Values(FromReals<Parameters>::Make(arguments[kPosition])...);
    }
    (std::index_sequence_for<Parameters...>());
    const auto& result = std::apply(*static_cast<const F*>(f), values);
    if constexpr (kHasParts<Result>) {
      std::apply([&](const auto&... parts) { (results.push_back(ToReals(parts)), ...); }, result);
    } else {
      results.push_back(ToReals(result));
    }
    return absl::OkStatus();
  }
};

template <class T>
concept TensorOrNumber = std::is_convertible_v<const T&, Tensor> || std::is_arithmetic_v<T>;

template <TensorOrNumber T>
Tensor LiftedArgument(const T& argument) {
  if constexpr (std::is_arithmetic_v<T>) {
    return Immediate(argument, DType::kF64);
  } else {
    return argument;
  }
}

}  // namespace internal

// Copies share one function, and any thread may call it.
template <class F>
class Lifted : internal::LiftedBase {
 public:
  // Lift makes one.
  Lifted(F f, const LiftOptions& options)
      : LiftedBase(std::make_shared<const F>(std::move(f)), std::is_empty_v<F> || std::is_pointer_v<F>,
                   options.cache_size) {}

  // Takes a tensor or a number for each parameter, and gives tensors.
  template <internal::TensorOrNumber... Args>
  auto operator()(const Args&... args) const {
    using Parameters = typename internal::LiftedParameters<F, Args...>::Type;
    static_assert(sizeof...(Args) > 0 && std::tuple_size_v<Parameters> == sizeof...(Args),
                  "A lifted function takes one tensor for each parameter, and at least one");
    using Invoker = internal::LiftedCall<F, Parameters>;
    const Tensor arguments[] = {internal::LiftedArgument(args)...};
    if constexpr (internal::kHasParts<typename Invoker::Result>) {
      std::array<Tensor, std::tuple_size_v<typename Invoker::Result>> results;
      Call(Invoker::Invoke, arguments, absl::MakeSpan(results));
      return std::tuple_cat(std::move(results));
    } else {
      Tensor result;
      Call(Invoker::Invoke, arguments, {&result, 1});
      return result;
    }
  }
};

// A function of tensors that gives what `f` does, and that every transform takes, to any order.
//
// Each parameter of `f` is a Real, or an Eigen vector or matrix, std::vector or std::array of them, and takes a tensor
// of rank 0, 1 or 2. `f` returns one of those, which gives a tensor, or a pair or tuple of them, which gives a tuple.
// It computes in f64, and the results have the dtype of the arguments.
//
// `f` may branch and loop on its values. It runs once in an eager call, and otherwise once for each path that is taken.
// A compiled function or a graph may therefore call it long after it was traced, so what it captures must last, and
// must not change. Pass whatever changes, or needs a derivative, as an argument.
template <class F>
Lifted<F> Lift(F f, const LiftOptions& options = {}) {
  return {std::move(f), options};
}

}  // namespace spool
