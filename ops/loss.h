// Loss functions.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>

namespace spool {

// How the losses of the examples become the result.
enum class Reduction : uint8_t { kMean, kSum, kNone };

struct LossOptions {
  Reduction reduction = Reduction::kMean;
};

// The squared difference. The shapes must be equal: broadcasting [n, 1] against [n] is a mistake, not a loss.
Tensor MseLoss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

struct CrossEntropyOptions {
  Reduction reduction = Reduction::kMean;
  // Examples of this class add nothing, and do not count in the mean.
  int64_t ignore_index = -100;
  // The share of the target, from 0 to 1, that is spread evenly over all the classes.
  double label_smoothing = 0;
};

// The negative log-likelihood of `target` under Softmax(logits), for logits [batch, classes, ...] or [classes]. The
// target holds integer classes, in the shape of the logits without that axis, or probabilities, in their whole shape.
Tensor CrossEntropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

}  // namespace spool
