#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/cumulative.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

namespace spool {
namespace {

using internal::Invalid;
using internal::PublicCall;

absl::Status ReducedShape(const AbstractOperation& op, const Axes& axes, bool needs_elements, Shape& result) {
  const Tensor& x = op.input(0);
  for (int i = 0; i < axes.size(); ++i) {
    SPOOL_RETURN_IF_ERROR(internal::CheckAxis(x, axes[i]));
    if (axes.First(i).Contains(axes[i])) return Invalid(axes, " names axis ", axes[i], " of ", x, " twice");
    if (needs_elements && x.dim(axes[i]) == 0) return Invalid("axis ", axes[i], " of ", x, " is empty");
  }
  const bool keep_dims = op.attr(attr::kKeepDims);
  result = {};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = axes.Contains(axis);
    if (!reduced || keep_dims) result.push_back(reduced ? 1 : x.dim(axis));
  }
  return absl::OkStatus();
}

absl::Status SumShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0].dtype = IsDifferentiable(op.input(0).dtype()) ? op.input(0).dtype() : DType::kI64;
  if (&op.def() == &ops::kMean) SPOOL_RETURN_IF_ERROR(internal::CheckDifferentiable(op.input(0)));
  return ReducedShape(op, op.attr(attr::kAxes), /*needs_elements=*/false, outputs[0].shape);
}

// The last of the running products, whose derivatives need no division.
void DecomposeProd(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor& x = op.input(0);
  const Axes& reduced = op.attr(attr::kAxes);
  Axes kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced.Contains(axis)) kept.push_back(axis);
  }
  Shape shape;
  ReducedShape(op, reduced, /*needs_elements=*/false, shape).IgnoreError();
  if (x.size() == 0) {
    outputs[0] = Sum(x, reduced, {op.attr(attr::kKeepDims)}) + 1;
    return;
  }
  const Tensor rows = Reshape(Permute(x, kept.Then(reduced)), {shape.Product(), -1});
  outputs[0] = Reshape(Select(CumProd(rows, 1), 1, -1), shape);
}

absl::Status ExtremeShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0].dtype = op.input(0).dtype();
  return ReducedShape(op, op.attr(attr::kAxes), /*needs_elements=*/true, outputs[0].shape);
}

absl::Status PositionShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0].dtype = DType::kI64;
  return ReducedShape(op, op.attr(attr::kAxis), /*needs_elements=*/true, outputs[0].shape);
}

constexpr OpDef ReductionOp(const char* name, int id, OpClass op_class, ShapeRule rule,
                            Decomposition decomposition = nullptr) {
  return {.name = name,
          .id = id,
          .op_class = op_class,
          .attrs = {&attr::kAxes, &attr::kKeepDims},
          .shape_rule = rule,
          .decomposition = decomposition,
          .batching = internal::OneMoreAxis,
          .for_complex = op_class == OpClass::kLinear ? internal::OnPairs : decomposition};
}

Tensor Reduce(const OpDef& def, const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  PublicCall call(def.name, internal::AnySizes{x});
  const Axes resolved = call.DistinctAxes(x, axes);
  if (call.failed()) return call.error();
  return OpCall(def, x)
      .Set(attr::kAxes, x.rank() > 0 ? resolved : Axes())
      .Set(attr::kKeepDims, options.keep_dims)
      .Run();
}

Tensor Position(const OpDef& def, const Tensor& x, int64_t axis, const ReduceOptions& options) {
  PublicCall call(def.name, internal::AnySizes{x});
  const int along = call.Axis(x, axis);
  if (call.failed()) return call.error();
  if (x.rank() == 0) return Position(def, Reshape(x, {1}), 0, {});
  return OpCall(def, x).Set(attr::kAxis, along).Set(attr::kKeepDims, options.keep_dims).Run();
}

Tensor Verdict(const Tensor& truth, const Tensor& x) {
  return x.dtype() == DType::kU8 ? Cast(truth, DType::kU8) : truth;
}

Axes AllAxes(const Tensor& x) { return Axes::Iota(x.rank()); }

}  // namespace

constinit const OpDef ops::kSum = ReductionOp("Sum", kSumId, OpClass::kLinear, SumShape);
constinit const OpDef ops::kMean = ReductionOp("Mean", kMeanId, OpClass::kLinear, SumShape);
constinit const OpDef ops::kMax = ReductionOp("Max", kMaxId, OpClass::kGeneral, ExtremeShape);
constinit const OpDef ops::kMin = ReductionOp("Min", kMinId, OpClass::kGeneral, ExtremeShape);
constinit const OpDef ops::kProd = ReductionOp("Prod", kProdId, OpClass::kFused, SumShape, DecomposeProd);

constinit const OpDef ops::kArgMax{.name = "ArgMax",
                                   .id = kArgMaxId,
                                   .attrs = {&attr::kAxis, &attr::kKeepDims},
                                   .shape_rule = PositionShape,
                                   .batching = internal::OneMoreAxis};
constinit const OpDef ops::kArgMin{.name = "ArgMin",
                                   .id = kArgMinId,
                                   .attrs = {&attr::kAxis, &attr::kKeepDims},
                                   .shape_rule = PositionShape,
                                   .batching = internal::OneMoreAxis};

Tensor Sum(const Tensor& x) { return Sum(x, AllAxes(x)); }
Tensor Mean(const Tensor& x) { return Mean(x, AllAxes(x)); }
Tensor Max(const Tensor& x) { return Max(x, AllAxes(x)); }
Tensor Min(const Tensor& x) { return Min(x, AllAxes(x)); }
Tensor Prod(const Tensor& x) { return Prod(x, AllAxes(x)); }
Tensor Any(const Tensor& x) { return Any(x, AllAxes(x)); }
Tensor All(const Tensor& x) { return All(x, AllAxes(x)); }

Tensor Sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return Reduce(ops::kSum, x, axes, options);
}

Tensor Mean(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return Reduce(ops::kMean, x, axes, options);
}

Tensor Max(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return Reduce(ops::kMax, x, axes, options);
}

Tensor Min(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return Reduce(ops::kMin, x, axes, options);
}

Tensor Prod(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return Reduce(ops::kProd, x, axes, options);
}

Tensor Any(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const PublicCall call("Any");
  return internal::Fused([&] {
    const Tensor truth = Cast(x, DType::kBool);
    // Max has no answer for an empty axis.
    return Verdict(x.size() > 0 ? Max(truth, axes, options) : Sum(truth, axes, options) > 0, x);
  });
}

Tensor All(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const PublicCall call("All");
  return internal::Fused([&] { return Verdict(!Any(!x, axes, options), x); });
}

Tensor ArgMax(const Tensor& x, int64_t axis, const ReduceOptions& options) {
  return Position(ops::kArgMax, x, axis, options);
}

Tensor ArgMin(const Tensor& x, int64_t axis, const ReduceOptions& options) {
  return Position(ops::kArgMin, x, axis, options);
}

Tensor SumTo(const Tensor& x, const Shape& shape) {
  PublicCall call("SumTo", x);
  if (call.failed()) return call.error();
  if (shape == x.shape()) return x;
  if (Shape both = x.shape(); !internal::BroadcastWith(both, shape) || both != x.shape()) {
    return call.Refuse(shape, " does not broadcast to ", x);
  }
  const int added = x.rank() - shape.size();
  Axes axes = Axes::Iota(added);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != x.dim(added + axis)) axes.push_back(added + axis);
  }
  return Reshape(Sum(x, axes, {.keep_dims = added == 0}), shape);
}

}  // namespace spool
