#include <spool/abstract/op_call.h>
#include <spool/abstract/public_call.h>
#include <spool/ops/activation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/loss.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>

namespace spool {
namespace {

using internal::PublicCall;

Tensor Reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::kNone) return losses;
  return reduction == Reduction::kSum ? Sum(losses) : Mean(losses);
}

Tensor Smoothed(const Tensor& likelihood, const Tensor& log_probabilities, int class_axis, double smoothing) {
  if (smoothing == 0) return likelihood;
  return ChainProduct(1 - smoothing, likelihood) + smoothing * Mean(log_probabilities, class_axis);
}

Tensor ClassLoss(const Tensor& log_probabilities, const Tensor& classes, int axis, const CrossEntropyOptions& options) {
  const Tensor counted = classes != options.ignore_index;
  const Tensor picked = OpCall(ops::kGather, log_probabilities, Unsqueeze(Where(counted, classes, 0), axis))
                            .Set(attr::kAxis, axis)
                            .Set(attr::kWrap, false)
                            .Run();
  const Tensor likelihood = Smoothed(Squeeze(picked, axis), log_probabilities, axis, options.label_smoothing);
  const Tensor losses = Where(counted, -likelihood, 0);
  return options.reduction == Reduction::kMean ? Sum(losses) / Sum(counted) : Reduced(losses, options.reduction);
}

}  // namespace

Tensor MseLoss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  PublicCall call("MseLoss", input, target);
  if (input.shape() != target.shape()) {
    call.Refuse("the shapes of the input ", input, " and target ", target, " differ");
  }
  return call.failed() ? call.error() : Reduced(Square(input - target), options.reduction);
}

Tensor CrossEntropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  PublicCall call("CrossEntropy", logits, target);
  const int axis = logits.rank() > 1 ? 1 : 0;
  const bool has_classes = IsInteger(target.dtype());
  if (logits.rank() == 0 || !IsFloating(logits.dtype())) {
    call.Refuse("the logits must be floating and have an axis of classes, but they are ", logits);
  } else if (target.dtype() == DType::kBool ||
             target.shape() != (has_classes ? logits.shape().Without(axis) : logits.shape())) {
    call.Refuse("the logits ", logits, " need integer classes ", logits.shape().Without(axis), " or probabilities ",
                logits.shape(), ", but got ", target);
  } else if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    call.Refuse("label_smoothing must be between 0 and 1, but it is ", options.label_smoothing);
  }
  if (call.failed()) return call.error();

  const Tensor log_probabilities = LogSoftmax(Cast(logits, Widened(logits.dtype())), axis);
  if (has_classes) return Cast(ClassLoss(log_probabilities, Cast(target, DType::kI64), axis, options), logits.dtype());
  // A class that the target rules out adds nothing, even if its logit is -inf.
  const Tensor likelihood = Sum(ChainProduct(target, log_probabilities), axis);
  const Tensor losses = -Smoothed(likelihood, log_probabilities, axis, options.label_smoothing);
  return Cast(Reduced(losses, options.reduction), Promote(logits.dtype(), target.dtype()));
}

}  // namespace spool
