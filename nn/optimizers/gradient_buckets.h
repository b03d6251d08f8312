// GradientBuckets: averages gradients over the ranks, while the backward pass is still computing others.
#pragma once

#include <spool/abstract/variable.h>
#include <spool/devices/communicator.h>
#include <spool/tape/gradient_observer.h>

namespace spool::internal {

// `gradient` in the widened dtype of `parameter`, times `weight`. Either may be undefined, for zeros and for 1. A
// weight of 0 gives zeros, even from the NaN of a mean over nothing.
Tensor WeighedGradient(Tensor gradient, const Variable& parameter, const Tensor& weight);

// A bool for each of `tensors`, on the device of `beside`.
Tensor WhichAreDefined(absl::Span<const Tensor> tensors, const Tensor& beside);

// The buckets follow from the parameters alone, last first, which is roughly the order in which a backward pass
// finishes their gradients. So every rank sends the same ones in the same order, whichever way its own model has
// branched.
class GradientBuckets final : public GradientObserver {
 public:
  // What travels with the last bucket.
  struct Tally {
    // f64[]: the mean of the ranks' weights.
    Tensor weight;
    // For each parameter, whether any rank that has a weight has a gradient for it.
    Tensor reached;
  };

  // A bucket is closed once it has `bytes`. `weight` is this rank's, as f64[]. The first two must outlive it.
  GradientBuckets(const Communicator& ranks, absl::Span<const Variable> parameters, int64_t bytes, bool sharded,
                  Tensor weight);

  // For a loss whose gradient passes through the other ranks, and so must have its weight before it leaves this one.
  // Gives the f64[] factor for the loss, which is near 1. The gradients then get only the rest of the weight.
  Tensor WeighLossInstead();

  void OnGradient(size_t source, const Tensor& gradient) override;

  // Sends the rest of `gradients`, which fit the parameters or are undefined. Replaces each with the mean of the ranks'
  // WeighedGradient, or with this rank's shard of that.
  Tally Finish(absl::Span<Tensor> gradients);

 private:
  // It leaves the last bucket, which has the first parameter.
  void SendFullBuckets();
  void Send(absl::Span<Tensor> bucket) const;

  const Communicator& ranks_;
  absl::Span<const Variable> parameters_;
  int64_t bytes_;
  bool sharded_;
  Tensor weight_;
  // What each gradient is multiplied by.
  Tensor factor_;
  TensorList gradients_;
  // The first so many parameters are not sent yet. The gradients of all from `complete_` on are known.
  size_t unsent_;
  size_t complete_;
  // The bytes between those two.
  int64_t filled_ = 0;
};

}  // namespace spool::internal
