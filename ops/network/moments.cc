// The running statistics of a BatchNorm.
#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/network/moments.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>

namespace spool {
namespace {

absl::Status TrackMomentsShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  SPOOL_RETURN_IF_ERROR(internal::CheckAxis(x, 1));
  SPOOL_RETURN_IF_ERROR(internal::CheckFloating(x));
  if (x.size() == 0) return internal::Invalid(x, " has no statistics");
  for (int i = 1; i < 4; ++i) {
    const TensorSpec& spec = outputs[i - 1] = op.input(i).spec();
    if (i == 3 ? spec == TensorSpec{DType::kI64, {}} : IsFloating(spec.dtype) && spec.shape == Shape(x.dim(1)))
      continue;
    return internal::Invalid("the running statistic ", op.input(i), " does not fit ", x);
  }
  return absl::OkStatus();
}

void DecomposeTrackMoments(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor x = internal::Widen(StopGradient(op.input(0)));
  const Axes others = Axes::Iota(x.rank()).Without(1);
  const Tensor mean = Mean(x, others, internal::kKeep);
  const Tensor unbiased = Sum(Square(x - mean), others) / (x.size() / x.dim(1) - 1);
  Tensor running[] = {op.input(1), op.input(2), op.input(3)};
  const std::optional<double> momentum = op.attr(attr::kMomentum);
  internal::FollowMoments(Flatten(mean), unbiased, op.attr(attr::kEqualShares) ? std::nullopt : momentum, running);
  std::ranges::move(running, outputs.begin());
}

}  // namespace

void internal::FollowMoments(const Tensor& mean, const Tensor& unbiased, std::optional<double> momentum,
                             absl::Span<Tensor> running) {
  const Tensor usable = AllFinite({unbiased});
  running[2] += usable;
  const Tensor share = momentum.has_value() ? Full({}, *momentum, mean.dtype()) : 1 / Cast(running[2], mean.dtype());
  const auto following = [&](const Tensor& so_far, const Tensor& latest) {
    return Where(usable, Cast((1 - share) * Cast(so_far, mean.dtype()) + share * latest, so_far.dtype()), so_far);
  };
  running[0] = following(running[0], mean);
  running[1] = following(running[1], unbiased);
}

// (x [batch, channel, ...], the running mean, the running variance, the count of batches) -> the last three, with this
// batch. One whose statistics are not finite would spoil them for good, and so leaves them as they are.
constinit const OpDef ops::kTrackMoments{.name = "TrackMoments",
                                         .id = kTrackMomentsId,
                                         .op_class = OpClass::kFused,
                                         .inputs = 4,
                                         .outputs = 3,
                                         .attrs = {&attr::kMomentum, &attr::kEqualShares},
                                         .shape_rule = TrackMomentsShape,
                                         .decomposition = DecomposeTrackMoments};

}  // namespace spool
