// Trees of tensors: the arguments and results that transforms accept.
//
// A tree is a Tensor, a WithAux, or a std::vector, array, pair, tuple, map or optional of trees. Numbers, enums and
// strings may sit among the tensors, and are passed through. A struct of yours becomes a tree by listing its parts:
//
//   auto Fields() { return std::tie(position, velocity); }
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/types/span.h>

#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace spool {

// What a function returns to have `value` differentiated and `aux` only passed through:
//
//   return WithAux{CrossEntropy(logits, labels), logits};
template <class Value, class Aux>
struct WithAux {
  // What is differentiated.
  Value value;
  // What only passes through.
  Aux aux;

  auto Fields() { return std::tie(value, aux); }
};

// Lets WithAux{loss, anything} find its types.
template <class Value, class Aux>
WithAux(Value, Aux) -> WithAux<Value, Aux>;

namespace internal {

template <class T>
inline constexpr bool kHasAux = false;
template <class Value, class Aux>
inline constexpr bool kHasAux<WithAux<Value, Aux>> = true;

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
concept PlainLeaf = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_convertible_v<T, std::string_view>;
template <class T>
concept HasFields = requires(T tree) {
  tree.Fields();
};
template <class T>
concept TupleLike = requires {
  std::tuple_size<T>::value;
};
template <class T>
concept Owning = requires {
  typename T::allocator_type;
};

// What WalkTree says of a struct whose Fields() leaves out a member.
struct UnlistedMembers {};

struct AnyMember {
  template <class T>
  operator T&() const;
};

template <class T, size_t... kIndex>
constexpr bool TakesMembers(std::index_sequence<kIndex...>) {
  return requires { T{(void(kIndex), AnyMember{})...}; };
}

// A member shows in the size of the struct, unless it fits in the padding. An aggregate then still takes one more
// value.
template <class T, class... Fields>
constexpr bool HasUnlistedMembers(const std::tuple<Fields...>*) {
  constexpr size_t kPadded = ((std::is_polymorphic_v<T> ? sizeof(void*) : 0) + ... +
                              ((sizeof(Fields) + alignof(T) - 1) / alignof(T) * alignof(T)));
  if constexpr (std::is_empty_v<T> || sizeof(T) == (0 + ... + sizeof(Fields))) {
    return false;
  } else if constexpr (std::is_aggregate_v<T> && sizeof(T) <= kPadded) {
    return TakesMembers<T>(std::make_index_sequence<sizeof...(Fields) + 1>());
  } else {
    return sizeof(T) > kPadded;
  }
}
template <class T>
constexpr bool HasUnlistedMembers(const void*) {
  return false;
}

// The part of a function's result that is differentiated.
template <class Result>
auto& ValueOf(Result& result) {
  if constexpr (kHasAux<std::remove_const_t<Result>>) {
    return result.value;
  } else {
    return result;
  }
}

// `replacement`, with the auxiliary part of `result` if there is one.
template <class Replacement, class Result>
auto KeepAux(Replacement replacement, Result result) {
  if constexpr (kHasAux<Result>) {
    return WithAux{std::move(replacement), std::move(result.aux)};
  } else {
    return replacement;
  }
}

// Calls `on_tensor` on each tensor in `tree`, and `on_plain` on all else that tells it from another tree of its type:
// the sizes of its containers, its keys, and its numbers and strings.
template <class Tree, class OnTensor, class OnPlain>
void WalkTree(Tree& tree, const OnTensor& on_tensor, const OnPlain& on_plain) {
  [[maybe_unused]] const auto walk = [&](auto& part) { WalkTree(part, on_tensor, on_plain); };
  if constexpr (std::is_same_v<Tree, Tensor>) {
    on_tensor(tree);
  } else if constexpr (HasFields<Tree>) {
    auto fields = tree.Fields();
    if constexpr (HasUnlistedMembers<Tree>(static_cast<decltype(&fields)>(nullptr))) on_plain(UnlistedMembers());
    walk(fields);
  } else if constexpr (kIsOptional<Tree>) {
    on_plain(tree.has_value());
    if (tree.has_value()) walk(*tree);
  } else if constexpr (TupleLike<Tree>) {
    std::apply([&](auto&... parts) { (walk(parts), ...); }, tree);
  } else if constexpr (Owning<Tree> && !PlainLeaf<Tree>) {
    on_plain(tree.size());
    for (auto& part : tree) walk(part);
  } else {
    static_assert(PlainLeaf<Tree>, "Not a tree of tensors: see <spool/abstract/tree.h>");
    on_plain(tree);
  }
}

}  // namespace internal

// Calls `visit` on each tensor in `tree`, in order. It may replace them.
template <class Tree, class Visit>
void ForEachTensor(Tree& tree, const Visit& visit) {
  internal::WalkTree(tree, visit, [](const auto&) {});
}

namespace internal {

template <class Tree>
TensorList Leaves(Tree& tree) {
  TensorList leaves;
  ForEachTensor(tree, [&](const Tensor& leaf) { leaves.push_back(leaf); });
  return leaves;
}

// Moves `leaves`, of which there must be enough, into the places of the tensors in `tree`.
template <class Tree>
void SetLeaves(Tree& tree, absl::Span<Tensor> leaves) {
  size_t next = 0;
  ForEachTensor(tree, [&](Tensor& leaf) { leaf = std::move(leaves[next++]); });
}

}  // namespace internal
}  // namespace spool
