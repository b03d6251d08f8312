// Functions of trees, seen as functions of lists of tensors, so that the transforms need not be templates.
#pragma once

#include <spool/abstract/tree.h>

#include <absl/functional/function_ref.h>
#include <absl/types/span.h>

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace spool::internal {

// It may move from its inputs.
using FlatFunction = absl::FunctionRef<TensorList(absl::Span<Tensor> inputs)>;

// Calls f(tree) or, if `f` takes several arguments, spreads the tuple or array `tree` over them.
template <class F, class Tree>
auto CallOnTree(const F& f, const Tree& tree) {
  if constexpr (std::is_invocable_v<const F&, const Tree&>) {
    return f(tree);
  } else {
    return std::apply(f, tree);
  }
}

// A copy of `tree` with other tensors in it.
template <class Tree>
Tree Rebuilt(Tree tree, absl::Span<Tensor> leaves) {
  SetLeaves(tree, leaves);
  return tree;
}

// Maps the tensors of a tree like `argument` to those that `f` gives for it, without any auxiliary part. It keeps the
// last whole result.
template <class F, class Tree>
class Flattened {
 public:
  using Result = std::decay_t<std::invoke_result_t<const F&, const Tree&>>;

  Flattened(const F& f, const Tree& argument) : f_(f), argument_(argument) {}

  TensorList inputs() const {
    Tree copy = argument_;
    return Leaves(copy);
  }
  TensorList operator()(absl::Span<Tensor> leaves) const {
    return Leaves(ValueOf(result_.emplace(f_(Rebuilt(argument_, leaves)))));
  }
  Result& result() const { return *result_; }

 private:
  const F& f_;
  const Tree& argument_;
  mutable std::optional<Result> result_;
};

}  // namespace spool::internal
