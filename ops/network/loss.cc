#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/activation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/elementwise/scalars.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/loss.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/softmax.h>

namespace spool {
namespace {

using internal::Invalid;
using internal::PublicCall;
using internal::Widen;

absl::Status ClassLossShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& logits = op.input(0);
  SPOOL_RETURN_IF_ERROR(internal::CheckAxis(logits, 0));
  SPOOL_RETURN_IF_ERROR(internal::CheckFloating(logits));
  outputs[0] = {Widened(logits.dtype()), logits.shape().First(logits.rank() - 1)};
  if (op.input(1).spec() != TensorSpec{DType::kI64, outputs[0].shape}) {
    return Invalid("the classes ", op.input(1), " do not fit the logits ", logits);
  }
  if (op.num_inputs() == 2) return absl::OkStatus();
  if (op.input(2).spec() != outputs[0]) return Invalid("the losses are ", outputs[0], ", but got ", op.input(2));
  return SameAsInputShape(op, outputs);
}

void DecomposeClassLoss(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor counted = op.input(1) != op.attr(attr::kIgnoreIndex);
  const Tensor picked =
      TakeAlongAxis(LogSoftmax(Widen(op.input(0))), Unsqueeze(Where(counted, op.input(1), 0), -1), -1);
  outputs[0] = Where(counted, -Squeeze(picked, -1), 0);
}

void DecomposeClassLossGrad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor classes = Unsqueeze(op.input(1), -1);
  const Tensor picked = classes == Arange(op.input(0).dim(-1)) && classes != op.attr(attr::kIgnoreIndex);
  const Tensor g = Where(picked, -Unsqueeze(op.input(2), -1), 0);
  outputs[0] = Cast(OpCall(ops::kLogSoftmaxGrad, g, LogSoftmax(Widen(op.input(0)))).Run(), op.input(0).dtype());
}

constexpr OpDef ClassLossOp(const char* name, int id, int inputs, Decomposition decomposition) {
  return {.name = name,
          .id = id,
          .op_class = OpClass::kFused,
          .inputs = inputs,
          .attrs = {&attr::kIgnoreIndex},
          .shape_rule = ClassLossShape,
          .decomposition = decomposition,
          .batching = internal::OneMoreAxis};
}

// Reduces the losses, and rounds them to the dtype of the two tensors that they came from.
Tensor Reduced(const Tensor& losses, Reduction reduction, const Tensor& input, const Tensor& target) {
  const Tensor reduced =
      reduction == Reduction::kNone ? losses : (reduction == Reduction::kSum ? Sum(losses) : Mean(losses));
  const DType dtype = Promote(input.dtype(), target.dtype());
  return IsHalf(dtype) ? Cast(reduced, dtype) : reduced;
}

Tensor Difference(PublicCall& call, const Tensor& input, const Tensor& target) {
  if (Shape both = input.shape(); internal::BroadcastWith(both, target.shape()) && !both.Contains(-1) &&
                                  both.Product() > std::max(input.size(), target.size())) {
    return call.Refuse("the input ", input, " and the target ", target, " would both be broadcast, to ", both,
                       ", which compares every pair; give them one shape");
  }
  // Unsigned integers would wrap.
  return Cast(input, Promote(input.dtype(), DType::kF32)) - target;
}

Tensor Weighted(const Tensor& log_probabilities, const Tensor& weight) {
  return weight.defined() ? ChainProduct(log_probabilities, weight) : log_probabilities;
}

// `logits` have their classes last.
Tensor Smoothed(const Tensor& losses, const Tensor& logits, const Tensor& weight, double smoothing) {
  if (smoothing == 0) return losses;
  return ChainProduct(1 - smoothing, losses) - smoothing * Mean(Weighted(LogSoftmax(Widen(logits)), weight), -1);
}

Tensor LossOfClasses(const Tensor& logits, const Tensor& classes, const Tensor& weight,
                     const CrossEntropyOptions& options) {
  const Tensor counted = classes != options.ignore_index;
  Tensor losses = OpCall(ops::kClassLoss, logits, classes).Set(attr::kIgnoreIndex, options.ignore_index).Run();
  const Tensor shares =
      weight.defined() && !CarriesError(losses) ? Where(counted, Take(weight, Where(counted, classes, 0)), 0) : counted;
  if (weight.defined()) losses = ChainProduct(losses, shares);
  if (options.label_smoothing != 0)
    losses = Where(counted, Smoothed(losses, logits, weight, options.label_smoothing), 0);
  if (options.reduction == Reduction::kNone) return losses;
  // Both sums are means, so that neither overflows before their quotient does.
  return options.reduction == Reduction::kSum ? Sum(losses) : Mean(losses) / Mean(Cast(shares, losses.dtype()));
}

}  // namespace

// (logits [..., classes], i64 classes [...]) -> the loss of each, which is 0 for the class to ignore. That of f16 and
// bf16 is f32.
constinit const OpDef ops::kClassLoss = ClassLossOp("ClassLoss", kClassLossId, 2, DecomposeClassLoss);
// (the same, then the cotangent of the losses) -> that of the logits.
constinit const OpDef ops::kClassLossGrad = ClassLossOp("ClassLossGrad", kClassLossGradId, 3, DecomposeClassLossGrad);

Tensor MseLoss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  PublicCall call("MseLoss");
  if (IsComplex(Promote(input.dtype(), target.dtype())))
    return call.Refuse("is not defined for ", input, " and ", target, "; use ViewAsReal");
  return internal::Fused(
      [&] { return Reduced(Square(Difference(call, input, target)), options.reduction, input, target); });
}

Tensor L1Loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  PublicCall call("L1Loss");
  return internal::Fused(
      [&] { return Reduced(Abs(Difference(call, input, target)), options.reduction, input, target); });
}

Tensor HuberLoss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  PublicCall call("HuberLoss");
  const double delta = options.delta;
  if (!(delta > 0)) return call.Refuse("delta must be positive, but it is ", delta);
  return internal::Fused([&] {
    Operand difference = Difference(call, input, target);
    Operand bound(delta <= internal::MaxFloat(difference.tensor().dtype()) ? delta : INFINITY);
    return Reduced(internal::Elementwise(ops::kHuber, difference, bound), options.reduction, input, target);
  });
}

Tensor BinaryCrossEntropyWithLogits(const Tensor& logits, const Tensor& target, const LossOptions& options) {
  PublicCall call("BinaryCrossEntropyWithLogits", logits, target);
  call.Check(internal::CheckFloating(logits));
  if (logits.shape() != target.shape())
    call.Refuse("the shapes of the logits ", logits, " and target ", target, " differ");
  if (call.failed()) return call.error();
  return internal::Fused([&] {
    // The loss is the same with the logit and the target both mirrored. Where the logit is negative, nothing cancels.
    const Tensor x = Widen(logits);
    const Tensor share = Cast(target, Promote(x.dtype(), target.dtype()));
    const Tensor negative = x < 0;
    const Tensor mirrored = Where(negative, x, -x);
    const Tensor losses = Softplus(mirrored) - ChainProduct(Where(negative, share, 1 - share), mirrored);
    return Reduced(losses, options.reduction, logits, target);
  });
}

Tensor CrossEntropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  PublicCall call("CrossEntropy", logits, target);
  call.Allow(options.weight);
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
  } else if (options.weight.defined() && options.weight.shape() != Shape(logits.dim(axis))) {
    call.Refuse("the logits ", logits, " need a weight of [", logits.dim(axis), "], but got ", options.weight);
  } else if (!has_classes && options.ignore_index >= 0) {
    call.Refuse("ignore_index needs integer classes, but the target is ", target);
  }
  if (call.failed()) return call.error();

  const Tensor rows = MoveAxis(logits, axis, -1);
  const Tensor weight = options.weight.defined() ? Cast(options.weight, Widened(rows.dtype())) : Tensor();
  if (has_classes) return Cast(LossOfClasses(rows, Cast(target, DType::kI64), weight, options), logits.dtype());
  // A class that the target rules out adds nothing, even if its logit is -inf.
  const Tensor losses = -Sum(ChainProduct(MoveAxis(target, axis, -1), Weighted(LogSoftmax(Widen(rows)), weight)), -1);
  return Reduced(Smoothed(losses, rows, weight, options.label_smoothing), options.reduction, logits, target);
}

}  // namespace spool
