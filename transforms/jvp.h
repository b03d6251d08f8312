// Forward-mode derivatives. Arguments and results are trees of tensors (see abstract/tree.h).
#pragma once

#include <spool/gradients/registry.h>
#include <spool/transforms/flat.h>

#include <tuple>
#include <utility>

namespace spool {

struct JvpOptions {
  // The default rules, if null.
  const GradientRegistry* registry = nullptr;
};

// What Jvp gives.
template <class Value, class Tangent>
struct ValueAndTangent {
  // What the function returned.
  Value value;
  // Its derivative along the given tangent.
  Tangent tangent;

  auto Fields() { return std::tie(value, tangent); }
};

namespace internal {

// Errors name `function`. Calls `f` once, whatever fails.
ValueAndTangent<TensorList, TensorList> FlatJvp(const char* function, FlatFunction f, absl::Span<const Tensor> primals,
                                                absl::Span<const Tensor> tangents, const JvpOptions& options);

template <class F, class Primal>
auto TreeJvp(const char* function, const F& f, const Primal& primal, Primal tangent, const JvpOptions& options) {
  static_assert(!PlainLeaf<Primal>, "A derivative is taken with respect to tensors: wrap a number in Scalar");
  const Flattened flat(f, primal);
  auto [values, tangents] = FlatJvp(function, flat, flat.inputs(), Leaves(tangent), options);
  auto& result = flat.result();
  SetLeaves(ValueOf(result), absl::MakeSpan(values));
  auto pushed = Rebuilt(ValueOf(result), absl::MakeSpan(tangents));
  return ValueAndTangent<std::decay_t<decltype(result)>, decltype(pushed)>{std::move(result), std::move(pushed)};
}

}  // namespace internal

// Gives {f(primal), its derivative in the direction of `tangent`}, in one pass and with no tape. If `f` takes several
// arguments, `primal` and `tangent` are tuples. If it returns WithAux, only the value has a tangent.
template <class F, class Primal>
auto Jvp(const F& f, const Primal& primal, const std::type_identity_t<Primal>& tangent,
         const JvpOptions& options = {}) {
  const auto on_tree = [&](const Primal& tree) { return internal::CallOnTree(f, tree); };
  return internal::TreeJvp("Jvp", on_tree, primal, tangent, options);
}

}  // namespace spool
