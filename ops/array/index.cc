#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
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
  if (x.size() == 0 && indices.size() > 0) return Invalid("every index is out of range for axis ", axis, " of ", x);
  outputs[0] = {x.dtype(), indices.shape()};
  return absl::OkStatus();
}

absl::Status ScatterShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  SPOOL_RETURN_IF_ERROR(GatherShape(op, outputs));
  if (op.input(2).spec() != outputs[0]) return Invalid("the updates must be ", outputs[0], ", not ", op.input(2));
  return SameAsInputShape(op, outputs);
}

// Checks what all the indexing functions need, and gives the axis counted from the front.
int CheckIndexing(PublicCall& call, const Tensor& x, const Tensor& indices, int64_t axis) {
  if (!IsInteger(indices.dtype())) call.Refuse("the indices must be integers, but they are ", indices);
  return call.Axis(x, axis);
}

// As in PyTorch, the indices may cover only the start of the other axes.
Tensor CutToIndices(Tensor x, const Tensor& indices, int indexed_axis) {
  for (int axis = 0; axis < x.rank() && x.rank() == indices.rank(); ++axis) {
    if (axis != indexed_axis && indices.dim(axis) < x.dim(axis)) x = Slice(x, axis, 0, indices.dim(axis));
  }
  return x;
}

// Along an axis, a scalar counts as a vector of one.
Tensor AtLeastVector(const Tensor& x) { return x.rank() == 0 ? Reshape(x, {1}) : x; }

Tensor Gathered(const Tensor& x, const Tensor& indices, int axis, bool wrap) {
  return OpCall(ops::kGather, x, Cast(indices, DType::kI64)).Set(attr::kAxis, axis).Set(attr::kWrap, wrap).Run();
}

Tensor Scattered(const OpDef& def, const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  PublicCall call(def.name, x, indices, updates);
  const int along = CheckIndexing(call, x, indices, axis);
  if (call.failed()) return call.error();
  if (x.rank() == 0 || indices.rank() == 0 || updates.rank() == 0) {
    return Reshape(Scattered(def, AtLeastVector(x), AtLeastVector(indices), AtLeastVector(updates), along), x.shape());
  }
  for (int other = 0; other < x.rank() && x.rank() == indices.rank(); ++other) {
    const int64_t covered = indices.dim(other);
    if (other == along || covered >= x.dim(other)) continue;
    const Tensor changed = Scattered(def, Slice(x, other, 0, covered), indices, updates, along);
    return Concat({changed, Slice(x, other, covered, x.dim(other))}, other);
  }
  return OpCall(def, x, Cast(indices, DType::kI64), CutToIndices(updates, indices, -1))
      .Set(attr::kAxis, along)
      .Set(attr::kWrap, false)
      .Run();
}

constexpr OpDef Indexing(const char* name, int id, int inputs, ShapeRule rule) {
  return {.name = name,
          .id = id,
          .op_class = OpClass::kLinear,
          .inputs = inputs,
          .attrs = {&attr::kAxis, &attr::kWrap},
          .shape_rule = rule};
}

}  // namespace

// (x, i64 indices) -> TakeAlongAxis, where the two agree on every other axis.
constinit const OpDef ops::kGather = Indexing("Gather", kGatherId, 2, GatherShape);
// (x, i64 indices, updates), under the same condition.
constinit const OpDef ops::kScatter = Indexing("Scatter", kScatterId, 3, ScatterShape);
constinit const OpDef ops::kScatterAdd = Indexing("ScatterAdd", kScatterAddId, 3, ScatterShape);

static Tensor Taken(const Tensor& x, const Tensor& indices, int64_t axis, bool wrap) {
  PublicCall call("Take", x, indices);
  const int along = CheckIndexing(call, x, indices, axis);
  if (x.rank() == 0) call.Refuse("cannot index ", x, ", which has no axes");
  if (call.failed()) return call.error();
  const Shape& shape = x.shape();
  const Tensor column = Reshape(Cast(indices, DType::kI64), Shape::Filled(x.rank(), 1).With(along, indices.size()));
  return Reshape(Gathered(x, BroadcastTo(column, shape.With(along, indices.size())), along, wrap),
                 shape.First(along).Then(indices.shape()).Then(shape.From(along + 1)));
}

Tensor Take(const Tensor& x, const Tensor& indices, int64_t axis) { return Taken(x, indices, axis, /*wrap=*/true); }

Tensor internal::TakeFromFront(const Tensor& x, const Tensor& indices) { return Taken(x, indices, 0, /*wrap=*/false); }

Tensor TakeAlongAxis(const Tensor& x, const Tensor& indices, int64_t axis) {
  PublicCall call("TakeAlongAxis", x, indices);
  const int along = CheckIndexing(call, x, indices, axis);
  if (call.failed()) return call.error();
  const Tensor positions = AtLeastVector(indices);
  return Reshape(Gathered(CutToIndices(AtLeastVector(x), positions, along), positions, along, /*wrap=*/false),
                 indices.shape());
}

Tensor Scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  return Scattered(ops::kScatter, x, indices, updates, axis);
}

Tensor ScatterAdd(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  return Scattered(ops::kScatterAdd, x, indices, updates, axis);
}

Tensor OneHot(const Tensor& indices, int64_t depth, DType dtype) {
  PublicCall call("OneHot", indices);
  if (depth < 1) call.Refuse("the depth must be positive, but it is ", depth);
  if (call.failed()) return call.error();
  return Scatter(Zeros(indices.shape().Then(depth), dtype), Unsqueeze(indices, -1),
                 Ones(indices.shape().Then(1), dtype), -1);
}

}  // namespace spool
