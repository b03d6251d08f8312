// Whole matrices of derivatives, and products with the Hessian. Arguments and results are trees of tensors.
#pragma once

#include <spool/tape/grad.h>
#include <spool/transforms/jvp.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace spool {

// Which way a Jacobian is built.
enum class JacobianMode : uint8_t {
  kReverse,  // The work grows with the size of the result.
  kForward,  // The work grows with the size of the argument.
};

struct JacobianOptions {
  // Reverse mode suits a small result, and forward mode a small argument.
  JacobianMode mode = JacobianMode::kReverse;
  // The default rules, if null.
  const GradientRegistry* registry = nullptr;
};

namespace internal {

// The block for output o and input i is at o * inputs.size() + i. Calls `f` once.
TensorList JacobianBlocks(const char* function, FlatFunction f, absl::Span<const Tensor> inputs,
                          const JacobianOptions& options);

template <class Choice, class F, class... Args>
auto TreeJacobian(const char* function, const JacobianOptions& options, const F& f, Args&... args) {
  const auto argument = Choice::CopyFrom(args...);
  using In = std::decay_t<decltype(argument)>;
  static_assert(!PlainLeaf<In>, "A derivative is taken with respect to tensors: wrap a number in Scalar");
  const auto on_tree = [&](const In& chosen) { return Choice::Call(f, chosen, args...); };
  const Flattened flat(on_tree, argument);
  const TensorList inputs = flat.inputs();
  TensorList blocks = JacobianBlocks(function, flat, inputs, options);

  auto& result = flat.result();
  if constexpr (std::is_same_v<std::decay_t<decltype(ValueOf(result))>, Tensor>) {
    return KeepAux(Rebuilt(argument, absl::MakeSpan(blocks)), std::move(result));
  } else if constexpr (std::is_same_v<In, Tensor>) {
    auto rows = Rebuilt(ValueOf(result), absl::MakeSpan(blocks));
    return KeepAux(std::move(rows), std::move(result));
  } else {
    std::vector<In> rows;
    for (size_t first = 0; first < blocks.size(); first += inputs.size()) {
      rows.push_back(Rebuilt(argument, absl::MakeSpan(blocks).subspan(first)));
    }
    return KeepAux(std::move(rows), std::move(result));
  }
}

}  // namespace internal

// Turns `f` into a function that gives the derivative of each element of its result with respect to each element of
// its first argument, or of those that the template arguments name. `f` runs once, and all the rows or columns come
// from one batched pass.
//
// The block for a result of shape [r...] and an argument of shape [a...] is [r..., a...]. If one of the two is a tree,
// the blocks come in its structure. If both are, they come as a vector with one tree like the argument for each tensor
// of the result. WithAux passes through, as in Grad.
template <size_t... kArguments, class F>
auto Jacobian(F f, const JacobianOptions& options = {}) {
  return [f = std::move(f), options](auto&&... args) {
    return internal::TreeJacobian<internal::Chosen<kArguments...>>("Jacobian", options, f, args...);
  };
}

// The Jacobian of the gradient of `f`, which returns one number, by forward mode over reverse.
template <size_t... kArguments, class F>
auto Hessian(F f, const JvpOptions& options = {}) {
  return [gradient = Grad<kArguments...>(std::move(f), {.registry = options.registry}), options](auto&&... args) {
    return internal::TreeJacobian<internal::Chosen<kArguments...>>(
        "Hessian", {JacobianMode::kForward, options.registry}, gradient, args...);
  };
}

// The Hessian of `f` at `primal`, times `vector`, at the cost of a few gradients. The arguments are as for Jvp.
template <class F, class Primal>
auto Hvp(const F& f, const Primal& primal, const std::type_identity_t<Primal>& vector, const JvpOptions& options = {}) {
  const auto gradient =
      Grad([&](const Primal& tree) { return internal::CallOnTree(f, tree); }, {.registry = options.registry});
  auto both = internal::TreeJvp("Hvp", gradient, primal, vector, options);
  return internal::KeepAux(std::move(both.tangent), std::move(both.value));
}

}  // namespace spool
