// CustomGradient: a function with a derivative of your own.
#pragma once

#include <spool/abstract/function.h>
#include <spool/transforms/flat.h>

#include <functional>
#include <tuple>
#include <utility>

namespace spool {
namespace ops {
// (inputs..., results...) -> the results, whose pullback is its `function`.
extern const OpDef kCustomGradient;
}  // namespace ops

namespace internal {

// Maps (inputs, results, cotangents of the results) to the cotangents of the inputs.
using FlatPullback = std::function<TensorList(absl::Span<Tensor>, absl::Span<Tensor>, absl::Span<Tensor>)>;

TensorList Detached(absl::Span<const Tensor> inputs);
// `results`, now depending on `inputs` through `pullback`.
TensorList AttachGradient(absl::Span<const Tensor> inputs, absl::Span<const Tensor> results, FlatPullback pullback);

}  // namespace internal

// A function that gives forward(args...), and whose gradient is backward(args..., result, cotangent of the result).
// That gives one tree like the argument, or a tuple of them for several; an undefined tensor in it means zero.
//
//   const auto softplus = CustomGradient([](const Tensor& x) { return Log1p(Exp(x)); },
//                                        [](const Tensor& x, const Tensor&, const Tensor& g) { return g * Sigmoid(x);
//                                        });
//
// It works under every transform. Forward mode transposes `backward`, and higher orders differentiate it. `forward`
// is never differentiated, so it is an error for it to capture a tensor or read a variable that needs a gradient:
// pass that as an argument. `backward` is copied, and runs after the call has returned.
template <class Forward, class Backward>
auto CustomGradient(Forward forward, Backward backward) {
  return [forward = std::move(forward), backward = std::move(backward)](const auto&... args) {
    using internal::Rebuilt;
    std::tuple<std::decay_t<decltype(args)>...> trees(args...);
    const internal::TensorList inputs = internal::Leaves(trees);
    internal::TensorList constants = internal::Detached(inputs);
    auto result = std::apply(forward, Rebuilt(trees, absl::MakeSpan(constants)));

    auto pullback = [backward, arguments = internal::Emptied(trees), shape = internal::Emptied(result)](
                        absl::Span<Tensor> primals, absl::Span<Tensor> results, absl::Span<Tensor> cotangents) {
      auto gradients = std::apply(
          [&](const auto&... given) { return backward(given..., Rebuilt(shape, results), Rebuilt(shape, cotangents)); },
          Rebuilt(arguments, primals));
      return internal::Leaves(gradients);
    };
    internal::TensorList outputs = internal::AttachGradient(inputs, internal::Leaves(result), std::move(pullback));
    return Rebuilt(std::move(result), absl::MakeSpan(outputs));
  };
}

}  // namespace spool
