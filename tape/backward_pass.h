// One walk backwards over a tape.
#pragma once

#include <spool/tape/gradient_observer.h>
#include <spool/tape/tape.h>

namespace spool::internal {

class BackwardPass {
 public:
  // Errors name `function`. If there is an observer, the sources must be distinct variables.
  BackwardPass(const char* function, Tape& tape, GradientObserver* observer = nullptr)
      : function_(function), tape_(tape), observer_(observer) {}

  // Fills `gradients`. On failure, they all carry the error, and so does the result, which is otherwise undefined.
  Tensor Run(absl::Span<const Tensor> targets, absl::Span<const Tensor> sources, const ComputeGradientOptions& options,
             absl::Span<Tensor> gradients);

 private:
  // How a node's gradient is needed.
  enum Need : uint8_t { kNotNeeded = 0, kOnThePath, kAsSource };

  struct Awaiting {
    size_t source = 0;
    // How many of its uses have yet to be visited.
    int32_t uses = 0;
  };

  Tensor Start(absl::Span<const Tensor> targets, absl::Span<const Tensor> sources, absl::Span<const Tensor> seeds,
               size_t room);
  void MarkPaths();
  Tensor Walk();
  Tensor Visit(const Tape::Entry& entry);
  void Announce(const Tape::Entry& visited);
  Tensor Collect(absl::Span<const Tensor> sources, Unconnected unconnected, absl::Span<Tensor> gradients);

  const char* function_;
  Tape& tape_;
  GradientObserver* observer_;
  // By node, if there is an observer.
  PooledVector<Awaiting> awaiting_;
  // By node. A cotangent of zero is undefined.
  PooledVector<uint8_t> needs_;
  TensorList cotangents_;
  // The cotangents of the entry in hand.
  TensorList of_outputs_;
  TensorList of_inputs_;
};

}  // namespace spool::internal
