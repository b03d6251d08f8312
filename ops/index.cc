#include <spool/abstract/op_call.h>
#include <spool/abstract/public_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

namespace spool {
namespace {

using internal::CheckAxis;
using internal::Invalid;
using internal::PublicCall;

absl::Status GatherShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const Tensor& indices = op.input(1);
  const int64_t axis = op.attr(attr::kAxis);
  SPOOL_RETURN_IF_ERROR(CheckAxis(x, axis));
  if (indices.dtype() != DType::kI64) return Invalid("the indices must be i64, but they are ", indices);
  if (indices.shape() != x.shape().With(axis, indices.dim(axis))) {
    return Invalid("the indices ", indices, " do not fit ", x, " on the axes other than ", axis);
  }
  outputs[0] = {x.dtype(), indices.shape()};
  return absl::OkStatus();
}

absl::Status ScatterShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  SPOOL_RETURN_IF_ERROR(GatherShape(op, outputs));
  if (op.input(2).spec() != outputs[0]) return Invalid("the updates must be ", outputs[0], ", not ", op.input(2));
  return SameAsInputShape(op, outputs);
}

absl::Status ArgSortShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = {DType::kI64, op.input(0).shape()};
  return CheckAxis(op.input(0), op.attr(attr::kAxis));
}

// Checks what all the indexing functions need, and gives the axis counted from the front.
int CheckIndexing(PublicCall& call, const Tensor& x, const Tensor& indices, int64_t axis) {
  if (!IsInteger(indices.dtype())) call.Refuse("the indices must be integers, but they are ", indices);
  if (x.rank() == 0) call.Refuse("cannot index ", x, ", which has no axes");
  return call.Axis(x, axis);
}

// As in PyTorch, the indices may cover only the start of the other axes.
Tensor CutToIndices(Tensor x, const Tensor& indices, int indexed_axis) {
  for (int axis = 0; axis < x.rank() && x.rank() == indices.rank(); ++axis) {
    if (axis != indexed_axis && indices.dim(axis) < x.dim(axis)) x = Slice(x, axis, 0, indices.dim(axis));
  }
  return x;
}

}  // namespace

// (x, i64 indices) -> TakeAlongAxis, where the two agree on every other axis.
constinit const OpDef ops::kGather{.name = "Gather",
                                   .id = kGatherId,
                                   .op_class = OpClass::kLinear,
                                   .inputs = 2,
                                   .attrs = {&attr::kAxis, &attr::kWrap},
                                   .shape_rule = GatherShape};

// (x, i64 indices, updates), under the same condition.
constinit const OpDef ops::kScatterAdd{.name = "ScatterAdd",
                                       .id = kScatterAddId,
                                       .op_class = OpClass::kLinear,
                                       .inputs = 3,
                                       .attrs = {&attr::kAxis, &attr::kWrap},
                                       .shape_rule = ScatterShape};

constinit const OpDef ops::kArgSort{
    .name = "ArgSort", .id = kArgSortId, .attrs = {&attr::kAxis, &attr::kDescending}, .shape_rule = ArgSortShape};

Tensor Take(const Tensor& x, const Tensor& indices, int64_t axis) {
  PublicCall call("Take", x, indices);
  const int along = CheckIndexing(call, x, indices, axis);
  if (call.failed()) return call.error();
  const Shape& shape = x.shape();
  const Tensor column = Reshape(Cast(indices, DType::kI64), Shape::Filled(x.rank(), 1).With(along, indices.size()));
  return Reshape(TakeAlongAxis(x, BroadcastTo(column, shape.With(along, indices.size())), along),
                 shape.First(along).Then(indices.shape()).Then(shape.From(along + 1)));
}

Tensor TakeAlongAxis(const Tensor& x, const Tensor& indices, int64_t axis) {
  PublicCall call("TakeAlongAxis", x, indices);
  const int along = CheckIndexing(call, x, indices, axis);
  if (call.failed()) return call.error();
  return OpCall(ops::kGather, CutToIndices(x, indices, along), Cast(indices, DType::kI64))
      .Set(attr::kAxis, along)
      .Set(attr::kWrap, true)
      .Run();
}

Tensor ScatterAdd(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  PublicCall call("ScatterAdd", x, indices, updates);
  const int along = CheckIndexing(call, x, indices, axis);
  if (call.failed()) return call.error();
  for (int other = 0; other < x.rank() && x.rank() == indices.rank(); ++other) {
    const int64_t covered = indices.dim(other);
    if (other == along || covered >= x.dim(other)) continue;
    const Tensor changed = ScatterAdd(Slice(x, other, 0, covered), indices, updates, along);
    return Concat({changed, Slice(x, other, covered, x.dim(other))}, other);
  }
  return OpCall(ops::kScatterAdd, x, Cast(indices, DType::kI64), CutToIndices(updates, indices, -1))
      .Set(attr::kAxis, along)
      .Set(attr::kWrap, true)
      .Run();
}

Tensor ArgSort(const Tensor& x, const SortOptions& options) {
  PublicCall call("ArgSort", x);
  const int along = call.Axis(x, options.axis);
  if (call.failed()) return call.error();
  if (x.rank() == 0) return Reshape(ArgSort(Reshape(x, {1})), {});
  return OpCall(ops::kArgSort, x).Set(attr::kAxis, along).Set(attr::kDescending, options.descending).Run();
}

}  // namespace spool
