#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/softmax.h>

#include <cmath>

namespace spool {
namespace {

using internal::kKeep;
using internal::PublicCall;
using internal::Widen;

// Sum(Exp(x)) as Exp(peak) (1 + rest). A lone greatest entry is the peak, and takes no part in the rest: as a term like
// the others, it would round their sum away and make its own derivatives cancel.
struct Exponentials {
  Exponentials(const Tensor& x, const Axes& axes, const Tensor& greatest) {
    const Tensor at_peak = x - greatest == 0;
    const Tensor has_lone = Sum(Cast(at_peak, x.dtype()), axes, kKeep) == 1;
    const Tensor lone = at_peak && has_lone;
    peak = Where(has_lone, Sum(Where(lone, x, 0), axes, kKeep), greatest);
    shifted = Where(lone, 0, x - peak);
    terms = Exp(shifted);
    rest = Sum(Where(lone, 0, terms), axes, kKeep) - Cast(!has_lone, x.dtype());
  }

  Tensor peak;
  Tensor shifted;
  Tensor terms;
  Tensor rest;
};

absl::Status RowsShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& last = op.input(op.num_inputs() - 1);
  outputs[0] = op.input(0).spec();
  if (last.spec() != outputs[0]) return internal::Invalid("the cotangent ", op.input(0), " does not fit ", last);
  SPOOL_RETURN_IF_ERROR(internal::CheckAxis(last, 0));
  return internal::CheckFloating(last);
}

void DecomposeSoftmax(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor x = Widen(op.input(0));
  const Exponentials e(x, -1, x.size() == 0 ? x : Max(StopGradient(x), -1, kKeep));
  outputs[0] =
      Cast(&op.def() == &ops::kSoftmax ? e.terms / (1 + e.rest) : e.shifted - Log1p(e.rest), op.input(0).dtype());
}

absl::Status LogSumExpShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  SPOOL_RETURN_IF_ERROR(RowsShape(op, outputs));
  if (op.input(0).dim(-1) == 0) return internal::Invalid("the rows of ", op.input(0), " are empty");
  outputs[0].shape = op.input(0).shape().First(op.input(0).rank() - 1);
  return absl::OkStatus();
}

void DecomposeLogSumExp(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor x = Widen(op.input(0));
  const Tensor greatest = Max(StopGradient(x), -1, kKeep);
  const Tensor infinite = IsInf(greatest);
  const Exponentials e(x, -1, Where(infinite, 0, greatest));
  outputs[0] = Cast(Squeeze(Where(infinite, greatest, e.peak + Log1p(e.rest)), -1), op.input(0).dtype());
}

Tensor RowSum(const Tensor& x) { return Sum(x, -1, kKeep); }

// A shift of the cotangents changes nothing. That by the one with most of the weight keeps its result from cancelling.
void DecomposeSoftmaxGrad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor g = Widen(op.input(0));
  const Tensor y = Widen(op.input(1));
  const Tensor dominant = y > 0.75;
  const Tensor shifted = Where(dominant, 0, g - RowSum(Where(dominant, g, 0)));
  outputs[0] = Cast(ChainProduct(y, shifted - RowSum(ChainProduct(shifted, y))), op.input(0).dtype());
}

// g - Exp(y) Sum(g), in which an entry with most of the weight is again kept from cancelling.
void DecomposeLogSoftmaxGrad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor g = Widen(op.input(0));
  const Tensor y = Widen(op.input(1));
  const Tensor dominant = y > -0.5;
  const Tensor own = Where(dominant, ChainProduct(g, -Expm1(y)), g);
  const Tensor shared = Where(dominant, RowSum(Where(dominant, 0, g)), RowSum(g));
  outputs[0] = Cast(own - ChainProduct(Exp(y), shared), op.input(0).dtype());
}

constexpr OpDef RowsOp(const char* name, int id, int inputs, Decomposition decomposition) {
  return {.name = name,
          .id = id,
          .op_class = OpClass::kFused,
          .inputs = inputs,
          .shape_rule = RowsShape,
          .decomposition = decomposition,
          .batching = internal::OneMoreAxis};
}

Tensor AlongAxis(const OpDef& def, const Tensor& x, int64_t axis) {
  PublicCall call(def.name, internal::AnySizes{x});
  const int along = call.Axis(x, axis);
  call.Check(internal::CheckFloating(x));
  if (call.failed()) return call.error();
  if (x.rank() == 0) return Reshape(OpCall(def, Reshape(x, {1})).Run(), {});
  return Transpose(OpCall(def, Transpose(x, along, -1)).Run(), along, -1);
}

}  // namespace

// These work along the last axis.
constinit const OpDef ops::kSoftmax = RowsOp("Softmax", kSoftmaxId, 1, DecomposeSoftmax);
constinit const OpDef ops::kLogSoftmax = RowsOp("LogSoftmax", kLogSoftmaxId, 1, DecomposeSoftmax);
constinit const OpDef ops::kLogSumExp{.name = "LogSumExp",
                                      .id = kLogSumExpId,
                                      .op_class = OpClass::kFused,
                                      .shape_rule = LogSumExpShape,
                                      .decomposition = DecomposeLogSumExp,
                                      .batching = internal::OneMoreAxis};
// (the cotangent of the result, the result) -> the cotangent of the input.
constinit const OpDef ops::kSoftmaxGrad = RowsOp("SoftmaxGrad", kSoftmaxGradId, 2, DecomposeSoftmaxGrad);
constinit const OpDef ops::kLogSoftmaxGrad = RowsOp("LogSoftmaxGrad", kLogSoftmaxGradId, 2, DecomposeLogSoftmaxGrad);

Tensor Softmax(const Tensor& x, int64_t axis) { return AlongAxis(ops::kSoftmax, x, axis); }

Tensor LogSoftmax(const Tensor& x, int64_t axis) { return AlongAxis(ops::kLogSoftmax, x, axis); }

Tensor LogSumExp(const Tensor& x) { return LogSumExp(x, Axes::Iota(x.rank())); }

Tensor LogSumExp(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  PublicCall call("LogSumExp", internal::AnySizes{x});
  const Tensor wide = Cast(x, x.dtype() == DType::kF64 ? DType::kF64 : DType::kF32);
  if (x.size() == 0) return internal::RoundLike(Sum(wide, axes, options) - INFINITY, x);
  const Axes reduced = call.DistinctAxes(x, axes);
  if (call.failed()) return call.error();
  if (x.rank() == 0 || reduced.empty())
    return internal::RoundLike(OpCall(ops::kLogSumExp, Unsqueeze(wide, -1)).Run(), x);
  Axes kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced.Contains(axis)) kept.push_back(axis);
  }
  const Tensor lines = Permute(wide, kept.Then(reduced));
  Tensor result = OpCall(ops::kLogSumExp, reduced.size() > 1 ? Flatten(lines, kept.size()) : lines).Run();
  for (int axis = 0; axis < x.rank() && options.keep_dims; ++axis) {
    if (reduced.Contains(axis)) result = Unsqueeze(result, axis);
  }
  return internal::RoundLike(result, x);
}

}  // namespace spool
