// Running statistics, such as those of a BatchNorm.
#pragma once

#include <spool/abstract/tensor.h>

#include <optional>

namespace spool::internal {

// Moves `running`, which has the mean, the variance and the count of batches, on by a batch with these statistics. One
// whose variance is not finite leaves them as they are. Without a `momentum`, all batches count the same.
void FollowMoments(const Tensor& mean, const Tensor& unbiased, std::optional<double> momentum,
                   absl::Span<Tensor> running);

}  // namespace spool::internal
