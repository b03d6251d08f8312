// Vmap: runs a function of one example on a whole batch. Arguments and results are trees of tensors.
#pragma once

#include <spool/transforms/flat.h>

#include <cstdint>
#include <optional>
#include <utility>

namespace spool {

// In place of an axis: all the examples share this tensor.
inline constexpr int64_t kUnbatched = INT64_MIN;

struct VmapOptions {
  // For each argument, the axis of its tensors that counts the examples. One entry stands for all the arguments.
  Axes in_axes = 0;
  // For each tensor of the result, where that axis goes. One entry stands for all of them.
  Axes out_axes = 0;
  // The number of examples. It is needed only if no argument is batched.
  std::optional<int64_t> size = {};
  // Give every example the same random draws, instead of its own.
  bool same_draws = false;
};

namespace internal {

// `arguments` says which of `num_arguments` each input belongs to; if it is empty, in_axes has one entry. Errors name
// `function`. Calls `f` once, whatever fails.
TensorList FlatVmap(const char* function, FlatFunction f, absl::Span<const Tensor> inputs, const VmapOptions& options,
                    absl::Span<const int> arguments = {}, int num_arguments = 1);

}  // namespace internal

// Turns `f` into a function that gives what calling `f` on each example and stacking the results would, with each
// built-in op run once for the whole batch. Whatever `f` captures is shared by the examples.
template <class F>
auto Vmap(F f, const VmapOptions& options = {}) {
  return [f = std::move(f), options](const auto&... args) {
    internal::PooledVector<int> arguments;
    int position = 0;
    [[maybe_unused]] const auto note_argument = [&](auto tree) {
      ForEachTensor(tree, [&](const Tensor&) { arguments.push_back(position); });
      ++position;
    };
    (note_argument(args), ...);
    const auto map = [&](internal::FlatFunction flat, absl::Span<const Tensor> inputs) {
      return internal::FlatVmap("Vmap", flat, inputs, options, arguments, position);
    };
    return internal::ThroughLeaves(map, f, args...);
  };
}

}  // namespace spool
