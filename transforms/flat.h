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

// The structure of a tree, which keeps none of its tensors alive.
template <class Tree>
Tree Emptied(Tree tree) {
  ForEachTensor(tree, [](Tensor& leaf) { leaf = {}; });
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

// Gives f(args...) as `transform` makes it. That gets `f` as a function of the tensors in the arguments, and those
// tensors. It must call the function, and give a replacement for each tensor in its result.
template <class Transform, class F, class... Args>
auto ThroughLeaves(const Transform& transform, const F& f, const Args&... args) {
  std::tuple<std::decay_t<const Args>...> trees(args...);
  std::optional<std::decay_t<decltype(f(args...))>> result;
  const auto flat = [&](absl::Span<Tensor> leaves) {
    SetLeaves(trees, leaves);
    return Leaves(result.emplace(std::apply(f, std::as_const(trees))));
  };
  TensorList replacements = transform(flat, Leaves(trees));
  return Rebuilt(*std::move(result), absl::MakeSpan(replacements));
}

}  // namespace spool::internal
