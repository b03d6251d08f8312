// Branches and loops that depend on tensors, for code that is traced or batched and so cannot read them.
//
// Where the values can be read, these are plain C++ branches and loops. Elsewhere their functions are traced, once
// each, and become one op. The functions may capture tensors, use variables and draw random numbers. Their arguments
// and results are trees.
#pragma once

#include <spool/graph/key.h>
#include <spool/transforms/flat.h>

#include <optional>
#include <tuple>
#include <utility>

namespace spool {
namespace internal {

// Each of these calls at least one of its functions, apart from the body of a While, whatever fails.
TensorList FlatCond(const Tensor& predicate, FlatFunction if_true, FlatFunction if_false, TensorList operands);
// `f` maps (carried..., entries...) to (carried..., outputs...).
TensorList FlatScan(FlatFunction f, absl::Span<const Tensor> initial, absl::Span<const Tensor> sequences, bool reverse);
TensorList FlatWhile(FlatFunction condition, FlatFunction body, TensorList initial);

// For a result whose structure is not that of the tree that it must replace.
Tensor StructureError(const char* function);

}  // namespace internal

// if_true(operands...) if the one bool in `predicate` holds, and otherwise if_false(operands...). The two must give the
// same structure, dtypes and shapes. If the predicate differs between the examples of a Vmap, each branch that any of
// them takes runs on the whole batch, but an example that does not take it cannot make it fail, hang or give a NaN.
template <class IfTrue, class IfFalse, class... Operands>
auto Cond(const Tensor& predicate, const IfTrue& if_true, const IfFalse& if_false, const Operands&... operands) {
  std::tuple<Operands...> trees(operands...);
  std::optional<std::decay_t<decltype(if_true(operands...))>> result;
  const auto flat = [&](const auto& branch) {
    return [&](absl::Span<Tensor> leaves) {
      const auto arguments = internal::Rebuilt(trees, leaves);
      typename decltype(result)::value_type given = std::apply(branch, arguments);
      if (!result.has_value()) result = given;
      if (internal::SameStructure(given, *result)) return internal::Leaves(given);
      return internal::TensorList(internal::Leaves(*result).size(), internal::StructureError("Cond"));
    };
  };
  internal::TensorList leaves = internal::FlatCond(predicate, flat(if_true), flat(if_false), internal::Leaves(trees));
  return internal::Rebuilt(*std::move(result), absl::MakeSpan(leaves));
}

struct ScanOptions {
  // Go from the last entry to the first. The outputs are still in the order of the entries.
  bool reverse = false;
};

// Goes along the first axis of the tensors in `sequences`. f(carry, entry) gives std::pair(the next carry, an output),
// and Scan gives std::pair(the last carry, the outputs stacked). The carry must keep its structure, dtypes and shapes.
template <class F, class Carry, class Sequences>
auto Scan(const F& f, Carry initial, Sequences sequences, const ScanOptions& options = {}) {
  using Output = std::decay_t<decltype(f(std::as_const(initial), std::as_const(sequences)).second)>;
  std::optional<std::pair<Carry, Output>> result;
  const auto flat = [&](absl::Span<Tensor> leaves) {
    const auto [carry, entry] = internal::Rebuilt(std::pair(initial, sequences), leaves);
    std::pair<Carry, Output> given = f(carry, entry);
    if (!result.has_value()) result.emplace(initial, given.second);
    if (internal::SameStructure(given, *result)) return internal::Leaves(given);
    return internal::TensorList(internal::Leaves(*result).size(), internal::StructureError("Scan"));
  };
  internal::TensorList leaves =
      internal::FlatScan(flat, internal::Leaves(initial), internal::Leaves(sequences), options.reverse);
  return internal::Rebuilt(*std::move(result), absl::MakeSpan(leaves));
}

// Replaces the carry by body(carry) for as long as condition(carry) gives one bool that holds. The carry must keep its
// structure, dtypes and shapes, and `condition` must not change variables. For reverse mode, a While that has to be
// traced keeps a bounded number of its carries, and computes the others again.
template <class Condition, class Body, class Carry>
Carry While(const Condition& condition, const Body& body, Carry initial) {
  const auto flat_condition = [&](absl::Span<Tensor> leaves) {
    const Carry carry = internal::Rebuilt(initial, leaves);
    return internal::TensorList{condition(carry)};
  };
  const auto flat_body = [&](absl::Span<Tensor> leaves) {
    const Carry carry = internal::Rebuilt(initial, leaves);
    Carry next = body(carry);
    if (internal::SameStructure(next, initial)) return internal::Leaves(next);
    return internal::TensorList(leaves.size(), internal::StructureError("While"));
  };
  internal::TensorList leaves = internal::FlatWhile(flat_condition, flat_body, internal::Leaves(initial));
  return internal::Rebuilt(std::move(initial), absl::MakeSpan(leaves));
}

}  // namespace spool
