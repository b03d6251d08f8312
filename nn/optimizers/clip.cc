#include <spool/abstract/execution/public_call.h>
#include <spool/devices/collectives.h>
#include <spool/nn/clip.h>
#include <spool/nn/optimizers/shards.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>
#include <spool/ops/statistics.h>

namespace spool::nn {

void ClipByValue(absl::Span<Tensor> gradients, double limit) {
  internal::PublicCall call("nn::ClipByValue");
  if (!(limit >= 0)) call.Refuse("the limit must not be negative, but it is ", limit);
  for (Tensor& gradient : gradients) gradient = call.failed() ? call.error() : Clip(gradient, -limit, limit);
}

Tensor ClipByNorm(absl::Span<Tensor> gradients, double limit) {
  return internal::ClipShardsByNorm(gradients, limit, {});
}

}  // namespace spool::nn

namespace spool {

Tensor internal::ClipShardsByNorm(absl::Span<Tensor> gradients, double limit, const Communicator& ranks) {
  internal::PublicCall call("nn::ClipByNorm");
  if (!(limit >= 0)) call.Refuse("the limit must not be negative, but it is ", limit);
  if (gradients.empty()) return Scalar(0.0);
  internal::TensorList norms;
  for (const Tensor& gradient : gradients) {
    call.Require(gradient);
    norms.push_back(Cast(Norm(Cast(gradient, Widened(gradient.dtype()))), DType::kF64));
  }
  Tensor norm = call.failed() ? call.error() : Norm(ranks.size() > 1 ? AllGather(Stack(norms), ranks) : Stack(norms));
  // The small term is PyTorch's.
  const Tensor factor = Minimum(limit / (norm + 1e-6), 1);
  for (Tensor& gradient : gradients) {
    const DType wide = Widened(gradient.dtype());
    gradient = Cast(Cast(gradient, wide) * Cast(factor, wide), gradient.dtype());
  }
  return norm;
}

}  // namespace spool
