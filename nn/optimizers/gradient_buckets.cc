#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/nn/optimizers/gradient_buckets.h>
#include <spool/nn/optimizers/shards.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal {

Tensor WeighedGradient(Tensor gradient, const Variable& parameter, const Tensor& weight) {
  const DType wide = Widened(parameter.dtype());
  if (!gradient.defined()) {
    const TensorDeviceScope placed(parameter.cell());
    return Zeros(parameter.shape(), wide);
  }
  if (gradient.dtype() != wide) gradient = Cast(gradient, wide);
  if (!weight.defined()) return gradient;
  const PlacementPolicyScope anywhere(PlacementPolicy::kCopy);
  return ChainProduct(Cast(weight, wide), std::move(gradient));
}

Tensor WhichAreDefined(absl::Span<const Tensor> tensors, const Tensor& beside) {
  PooledVector<uint8_t> defined;
  for (const Tensor& tensor : tensors) defined.push_back(tensor.defined() ? 1 : 0);
  const TensorDeviceScope placed(beside);
  return Constant<uint8_t>(defined) != 0;
}

GradientBuckets::GradientBuckets(const Communicator& ranks, absl::Span<const Variable> parameters, int64_t bytes,
                                 bool sharded, Tensor weight)
    : ranks_(ranks),
      parameters_(parameters),
      bytes_(bytes),
      sharded_(sharded),
      weight_(std::move(weight)),
      factor_(weight_),
      gradients_(parameters.size()),
      unsent_(gradients_.size()),
      complete_(unsent_) {}

Tensor GradientBuckets::WeighLossInstead() {
  factor_ = AllReduce(weight_, ranks_, ReduceOp::kMean);
  return weight_ / Where(factor_ > 0, factor_, 1);
}

void GradientBuckets::OnGradient(size_t source, const Tensor& gradient) {
  gradients_[source] = WeighedGradient(gradient, parameters_[source], factor_);
  SendFullBuckets();
}

GradientBuckets::Tally GradientBuckets::Finish(absl::Span<Tensor> gradients) {
  const Tensor reached = WhichAreDefined(gradients, parameters_[0].cell()) && factor_ > 0;
  for (size_t i = 0; i < unsent_; ++i) {
    if (!gradients_[i].defined()) gradients_[i] = WeighedGradient(std::move(gradients[i]), parameters_[i], factor_);
  }
  SendFullBuckets();

  const DType dtype = gradients_[0].dtype();
  const auto last = gradients_.begin() + static_cast<int64_t>(unsent_);
  Tensor own = Concat({Cast(reached, dtype), Reshape(Cast(weight_, dtype), {1})});
  // Each rank's shard of the tally is all of it.
  if (sharded_) own = BroadcastTo(own, {ranks_.size(), own.size()});
  const Tensor* const tally = &*gradients_.insert(last, ToDevice(own, gradients_[0].device()));
  Send({gradients_.data(), unsent_ + 1});
  Tally totals{Cast(Select(*tally, 0, -1), DType::kF64), Slice(*tally, 0, 0, std::ssize(gradients)) > 0};
  gradients_.erase(gradients_.begin() + static_cast<int64_t>(unsent_));
  std::ranges::move(gradients_, gradients.begin());
  return totals;
}

void GradientBuckets::SendFullBuckets() {
  const auto kind = [&](size_t i) { return std::pair(Widened(parameters_[i].dtype()), parameters_[i].device()); };
  while (complete_ > 1 && gradients_[complete_ - 1].defined()) {
    --complete_;
    filled_ += parameters_[complete_].shape().Product() * SizeOf(kind(complete_).first);
    if (filled_ < bytes_ && kind(complete_ - 1) == kind(complete_)) continue;
    Send({gradients_.data() + complete_, unsent_ - complete_});
    unsent_ = complete_;
    filled_ = 0;
  }
}

void GradientBuckets::Send(absl::Span<Tensor> bucket) const {
  sharded_ ? AverageIntoShards(bucket, ranks_) : AverageTogether(bucket, ranks_);
}

}  // namespace spool::internal
