// GradientBuckets: averages gradients over the ranks, while the backward pass is still computing others.
#pragma once

#include <spool/abstract/variable.h>
#include <spool/devices/communicator.h>
#include <spool/tape/gradient_observer.h>

namespace spool::internal {

// The buckets follow from the parameters alone, last first, which is roughly the order in which a backward pass
// finishes their gradients. So every rank sends the same ones in the same order, whichever way its own model has
// branched.
class GradientBuckets final : public GradientObserver {
 public:
  // A bucket is closed once it has `bytes`. The arguments must outlive it.
  GradientBuckets(const Communicator& ranks, absl::Span<const Variable> parameters, int64_t bytes);

  // Null for a rank that is alone.
  GradientObserver* observer() { return ranks_.ranks() != nullptr ? this : nullptr; }

  void OnGradient(size_t source, const Tensor& gradient) override;

  // Sends the rest of `gradients`, which fit the parameters, and replaces them all with their means.
  void Finish(absl::Span<Tensor> gradients);

 private:
  void SendFullBuckets();

  const Communicator& ranks_;
  absl::Span<const Variable> parameters_;
  int64_t bytes_;
  TensorList gradients_;
  // The first so many parameters are not sent yet. The gradients of all from `complete_` on are known.
  size_t unsent_;
  size_t complete_;
  // The bytes between those two.
  int64_t filled_ = 0;
};

}  // namespace spool::internal
