// One walk backwards over a tape.
#pragma once

#include <spool/tape/tape.h>

namespace spool::internal {

class BackwardPass {
 public:
  // Errors name `function`.
  BackwardPass(const char* function, Tape& tape) : function_(function), tape_(tape) {}

  // Fills `gradients`. On failure, they all carry the error, and so does the result, which is otherwise undefined.
  Tensor Run(absl::Span<const Tensor> targets, absl::Span<const Tensor> sources, const GradientOptions& options,
             absl::Span<Tensor> gradients);

 private:
  // How a node's gradient is needed.
  enum Need : uint8_t { kNotNeeded = 0, kOnThePath, kAsSource };

  Tensor Start(absl::Span<const Tensor> targets, absl::Span<const Tensor> sources, absl::Span<const Tensor> seeds,
               size_t room);
  void MarkPaths();
  Tensor Walk();
  Tensor Visit(const Tape::Entry& entry);
  Tensor Collect(absl::Span<const Tensor> sources, Unconnected unconnected, absl::Span<Tensor> gradients);

  const char* function_;
  Tape& tape_;
  // By node. A cotangent of zero is undefined.
  PooledVector<uint8_t> needs_;
  TensorList cotangents_;
  // Those of the entry in hand.
  TensorList of_outputs_;
  TensorList of_inputs_;
};

}  // namespace spool::internal
