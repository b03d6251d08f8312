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
  const Tensor usable = internal::AllFinite({unbiased});
  outputs[2] = op.input(3) + usable;
  const Tensor share =
      op.attr(attr::kEqualShares) ? 1 / Cast(outputs[2], x.dtype()) : Full({}, op.attr(attr::kMomentum), x.dtype());
  const auto following = [&](const Tensor& running, const Tensor& latest) {
    return Where(usable, Cast((1 - share) * Cast(running, x.dtype()) + share * latest, running.dtype()), running);
  };
  outputs[0] = following(op.input(1), Flatten(mean));
  outputs[1] = following(op.input(2), unbiased);
}

}  // namespace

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
