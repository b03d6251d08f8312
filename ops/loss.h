// Loss functions.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// How the losses of the examples become the result.
enum class Reduction : uint8_t { kMean, kSum, kNone };

struct LossOptions {
  // How the losses of the elements are combined.
  Reduction reduction = Reduction::kMean;
};

// In these three, the input or the target may be broadcast to the other. A pair such as [n, 1] and [n] is refused.

// The squared difference.
Tensor MseLoss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
// The absolute difference.
Tensor L1Loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

struct HuberLossOptions {
  // How the losses of the elements are combined.
  Reduction reduction = Reduction::kMean;
  // The error at which the loss turns from quadratic to linear.
  double delta = 1;
};

// Half the squared difference up to a difference of `delta`, and a straight line beyond.
Tensor HuberLoss(const Tensor& input, const Tensor& target, const HuberLossOptions& options = {});

// The negative log-likelihood of `target`, from 0 to 1, under Sigmoid(logits). Their shapes must be equal.
Tensor BinaryCrossEntropyWithLogits(const Tensor& logits, const Tensor& target, const LossOptions& options = {});

struct CrossEntropyOptions {
  // How the losses of the examples are combined.
  Reduction reduction = Reduction::kMean;
  // Examples of this class add nothing, and do not count in the mean.
  int64_t ignore_index = -100;
  // The share of the target, from 0 to 1, that is spread evenly over all the classes.
  double label_smoothing = 0;
  // [classes]: scales each class's part of the loss. The mean for integer targets divides by the sum of their weights.
  Tensor weight = {};
};

// The negative log-likelihood of `target` under Softmax(logits), for logits [batch, classes, ...] or [classes]. The
// target holds integer classes, in the shape of the logits without that axis, or probabilities, in their whole shape.
Tensor CrossEntropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

}  // namespace spool
