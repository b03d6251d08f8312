#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/cumulative.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

namespace spool {
namespace {

using internal::PublicCall;

absl::Status RunningShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const Tensor& last = op.input(op.num_inputs() - 1);
  outputs[0] = x.spec();
  if (last.spec() != x.spec()) return internal::Invalid(x, " and ", last, " differ");
  SPOOL_RETURN_IF_ERROR(internal::CheckAxis(x, op.attr(attr::kAxis)));
  const bool exact = x.dtype() == DType::kI64 && (&op.def() == &ops::kCumSum || &op.def() == &ops::kCumProd);
  return exact ? absl::OkStatus() : internal::CheckDifferentiable(x);
}

// After each round, an entry is the product of twice as many as before.
void MultiplyByDoubling(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const int64_t axis = op.attr(attr::kAxis);
  Tensor products = op.attr(attr::kReverse) ? Flip(op.input(0), axis) : op.input(0);
  for (int64_t done = 1; done < op.input(0).dim(axis); done *= 2) {
    const Tensor later = Slice(products, axis, done, INT64_MAX) * Slice(products, axis, 0, -done);
    products = Concat({Slice(products, axis, 0, done), later}, axis);
  }
  outputs[0] = op.attr(attr::kReverse) ? Flip(products, axis) : products;
}

constexpr OpDef RunningOp(const char* name, int id, OpClass op_class, int inputs, Decomposition for_complex = nullptr) {
  return {.name = name,
          .id = id,
          .op_class = op_class,
          .inputs = inputs,
          .attrs = {&attr::kAxis, &attr::kReverse},
          .shape_rule = RunningShape,
          .batching = internal::OneMoreAxis,
          .for_complex = for_complex};
}

// A floating `x` goes through the op as `wide`. Rules that read the result need it unrounded.
Tensor Running(const OpDef& def, const Tensor& x, int64_t axis, DType wide) {
  PublicCall call(def.name, x);
  const int along = call.Axis(x, axis);
  if (call.failed()) return call.error();
  if (x.rank() == 0) return Reshape(Running(def, Reshape(x, {1}), 0, wide), {});
  const Tensor terms = IsComplex(x.dtype()) ? x : Cast(x, IsFloating(x.dtype()) ? wide : DType::kI64);
  return internal::RoundLike(OpCall(def, terms).Set(attr::kAxis, along).Set(attr::kReverse, false).Run(), x);
}

}  // namespace

constinit const OpDef ops::kCumSum = RunningOp("CumSum", kCumSumId, OpClass::kLinear, 1, internal::OnPairs);
constinit const OpDef ops::kCumProd = RunningOp("CumProd", kCumProdId, OpClass::kGeneral, 1, MultiplyByDoubling);
constinit const OpDef ops::kLogCumSumExp = RunningOp("LogCumSumExp", kLogCumSumExpId, OpClass::kGeneral, 1);
// (a, b) -> y, where y[i] = ChainProduct(a[i], y[i - 1]) + b[i]. The derivative of a running total has this form.
constinit const OpDef ops::kRecurrence = RunningOp("Recurrence", kRecurrenceId, OpClass::kGeneral, 2);

Tensor CumSum(const Tensor& x, int64_t axis) { return Running(ops::kCumSum, x, axis, x.dtype()); }

Tensor CumProd(const Tensor& x, int64_t axis) { return Running(ops::kCumProd, x, axis, DType::kF64); }

Tensor LogCumSumExp(const Tensor& x, int64_t axis) { return Running(ops::kLogCumSumExp, x, axis, DType::kF64); }

}  // namespace spool
