#include <spool/devices/collectives.h>
#include <spool/nn/optimizers/gradient_buckets.h>

#include <algorithm>

namespace spool::internal {

GradientBuckets::GradientBuckets(const Communicator& ranks, absl::Span<const Variable> parameters, int64_t bytes)
    : ranks_(ranks),
      parameters_(parameters),
      bytes_(bytes),
      gradients_(ranks.ranks() != nullptr ? parameters.size() : 0),
      unsent_(gradients_.size()),
      complete_(unsent_) {}

void GradientBuckets::OnGradient(size_t source, const Tensor& gradient) {
  gradients_[source] = gradient;
  SendFullBuckets();
}

void GradientBuckets::Finish(absl::Span<Tensor> gradients) {
  std::copy_n(gradients.begin(), unsent_, gradients_.begin());
  SendFullBuckets();
  std::ranges::move(gradients_, gradients.begin());
}

void GradientBuckets::SendFullBuckets() {
  const auto travels_with = [&](size_t a, size_t b) {
    return parameters_[a].dtype() == parameters_[b].dtype() && parameters_[a].device() == parameters_[b].device();
  };
  while (complete_ > 0 && gradients_[complete_ - 1].defined()) {
    const Variable& added = parameters_[--complete_];
    filled_ += added.shape().Product() * SizeOf(added.dtype());
    if (filled_ < bytes_ && complete_ > 0 && travels_with(complete_ - 1, complete_)) continue;
    AverageTogether({gradients_.data() + complete_, unsent_ - complete_}, ranks_);
    unsent_ = complete_;
    filled_ = 0;
  }
}

}  // namespace spool::internal
