// Reverse-mode derivatives of functions. Arguments and results are trees of tensors (see abstract/tree.h).
#pragma once

#include <spool/abstract/tree.h>
#include <spool/tape/arguments.h>
#include <spool/tape/recording.h>

#include <memory>
#include <tuple>
#include <utility>
#include <vector>

namespace spool {

// What ValueAndGrad gives.
template <class Value, class Gradient>
struct ValueAndGradient {
  // What the function returned.
  Value value;
  // It has the structure of what was differentiated.
  Gradient gradient;

  auto Fields() { return std::tie(value, gradient); }
};

// What Vjp gives.
template <class Value, class Pullback>
struct ValueAndPullback {
  // What the function returned.
  Value value;
  // Maps a cotangent of that value to those of the arguments.
  Pullback pullback;
};

namespace internal {

template <class Choice, class F, class... Args>
auto Differentiate(const char* function, const GradOptions& options, const F& f, Args&... args) {
  Recording recording(function, options);
  auto chosen = Choice::CopyFrom(args...);
  recording.Watch(chosen);
  auto result = recording.Run([&] { return Choice::Call(f, chosen, args...); });
  TensorList gradients = recording.GradientOf(ValueOf(result));
  SetLeaves(chosen, absl::MakeSpan(gradients));
  return ValueAndGradient<decltype(result), decltype(chosen)>{std::move(result), std::move(chosen)};
}

template <class F>
auto DifferentiateVariables(const char* function, const GradOptions& options, absl::Span<const Variable> variables,
                            const F& f) {
  Recording recording(function, options);
  recording.WatchVariables(variables);
  auto result = recording.Run(f);
  TensorList gradients = recording.GradientOf(ValueOf(result));
  return ValueAndGradient<decltype(result), TensorList>{std::move(result), std::move(gradients)};
}

inline std::vector<Tensor> AsVector(const TensorList& list) { return {list.begin(), list.end()}; }

// `rebuild` gives a list of gradients the structure that the caller expects.
template <class Result, class Rebuild>
auto WithPullback(std::shared_ptr<Recording> recording, Result result, Rebuild rebuild) {
  auto& value = ValueOf(result);
  using Cotangent = std::remove_reference_t<decltype(value)>;
  auto pullback = [recording = std::move(recording), targets = Leaves(value), rebuild](Cotangent cotangent) {
    return rebuild(recording->PullBack(targets, Leaves(cotangent)));
  };
  ForEachTensor(value, [](Tensor& leaf) { leaf = WithoutLeftovers(leaf); });
  return ValueAndPullback<Result, decltype(pullback)>{std::move(result), std::move(pullback)};
}

}  // namespace internal

// Turns `f`, which returns one floating number, into a function that returns its gradient with respect to the first
// argument, in the structure of that argument. Grad<0, 2>(f) gives a tuple of gradients for those arguments instead.
// If `f` returns WithAux{loss, aux}, the result is WithAux{gradient, aux}.
template <size_t... kArguments, class F>
auto Grad(F f, const GradOptions& options = {}) {
  return [f = std::move(f), options](auto&&... args) {
    auto both = internal::Differentiate<internal::Chosen<kArguments...>>("Grad", options, f, args...);
    return internal::KeepAux(std::move(both.gradient), std::move(both.value));
  };
}

// The same, giving {what `f` returned, the gradient}.
template <size_t... kArguments, class F>
auto ValueAndGrad(F f, const GradOptions& options = {}) {
  return [f = std::move(f), options](auto&&... args) {
    return internal::Differentiate<internal::Chosen<kArguments...>>("ValueAndGrad", options, f, args...);
  };
}

// These two differentiate with respect to variables that `f` reads, and give a vector with a gradient for each.
template <class F>
auto Grad(F f, std::vector<Variable> variables, const GradOptions& options = {}) {
  return [f = std::move(f), variables = std::move(variables), options](auto&&... args) {
    auto both = internal::DifferentiateVariables("Grad", options, variables, [&] { return f(args...); });
    return internal::KeepAux(internal::AsVector(both.gradient), std::move(both.value));
  };
}

// ValueAndGrad with respect to `variables`, which `f` reads.
template <class F>
auto ValueAndGrad(F f, std::vector<Variable> variables, const GradOptions& options = {}) {
  return [f = std::move(f), variables = std::move(variables), options](auto&&... args) {
    auto both = internal::DifferentiateVariables("ValueAndGrad", options, variables, [&] { return f(args...); });
    return ValueAndGradient<decltype(both.value), std::vector<Tensor>>{std::move(both.value),
                                                                       internal::AsVector(both.gradient)};
  };
}

// Gives {f(primal), pullback}. The pullback maps a cotangent, in the structure of the result, to the gradient, in that
// of `primal`. It can be called many times, and keeps what the forward pass saved for as long as it lasts.
template <class F, class Primal>
auto Vjp(const F& f, const Primal& primal, const GradOptions& options = {}) {
  auto recording = std::make_shared<internal::Recording>("Vjp", options, TapeOptions{.persistent = true});
  Primal watched = primal;
  recording->Watch(watched);
  auto result = recording->Run([&] { return f(std::as_const(watched)); });
  return internal::WithPullback(std::move(recording), std::move(result), [watched](internal::TensorList gradients) {
    Primal rebuilt = watched;
    internal::SetLeaves(rebuilt, absl::MakeSpan(gradients));
    return rebuilt;
  });
}

// For f(first, second, ...). The pullback gives a tuple.
template <class F, class First, class Second, class... Rest>
requires(!std::is_same_v<Second, GradOptions>) auto Vjp(const F& f, const First& first, const Second& second,
                                                        const Rest&... rest) {
  return Vjp([&](const auto& primals) { return std::apply(f, primals); }, std::make_tuple(first, second, rest...));
}

// For an `f` without arguments that reads `variables`. The pullback gives a vector.
template <class F>
auto Vjp(const F& f, const std::vector<Variable>& variables, const GradOptions& options = {}) {
  auto recording = std::make_shared<internal::Recording>("Vjp", options, TapeOptions{.persistent = true});
  recording->WatchVariables(variables);
  auto result = recording->Run(f);
  return internal::WithPullback(std::move(recording), std::move(result), internal::AsVector);
}

}  // namespace spool
