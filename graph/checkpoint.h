// Checkpoint: trades time for memory in the backward pass.
#pragma once

#include <spool/transforms/flat.h>

#include <utility>

namespace spool {
namespace internal {
// Calls `f` once, whatever fails.
TensorList FlatCheckpoint(FlatFunction f, absl::Span<const Tensor> inputs);
}  // namespace internal

// A function that gives what `f` does, and keeps only its inputs for the backward pass, which computes the rest again.
// Arguments and results are trees.
//
// Each call traces `f`, so `f` cannot read values, and the backward pass replays that trace instead of calling `f`.
// What `f` captures gets its gradient, its random draws are the same both times, and its assignments happen once.
template <class F>
auto Checkpoint(F f) {
  return
      [f = std::move(f)](const auto&... args) { return internal::ThroughLeaves(internal::FlatCheckpoint, f, args...); };
}

}  // namespace spool
