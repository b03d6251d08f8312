#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

#include <array>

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

Tensor Scattered(const OpDef& def, Tensor x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  PublicCall call(def.name, x, indices, updates);
  const int along = CheckIndexing(call, x, indices, axis);
  if (call.failed()) return call.error();
  if (x.rank() == 0 || indices.rank() == 0 || updates.rank() == 0) {
    const Shape shape = x.shape();
    x = AtLeastVector(x);
    return Reshape(Scattered(def, std::move(x), AtLeastVector(indices), AtLeastVector(updates), along), shape);
  }
  for (int other = 0; other < x.rank() && x.rank() == indices.rank(); ++other) {
    const int64_t covered = indices.dim(other);
    if (other == along || covered >= x.dim(other)) continue;
    const Tensor changed = Scattered(def, Slice(x, other, 0, covered), indices, updates, along);
    std::array<Range, kMaxRank> ranges;
    ranges[other].stop = covered;
    return UpdateSlice(std::move(x), absl::MakeSpan(ranges).first(other + 1), changed);
  }
  return OpCall(def, std::move(x), Cast(indices, DType::kI64), CutToIndices(updates, indices, -1))
      .Set(attr::kAxis, along)
      .Set(attr::kWrap, false)
      .Run();
}

// The i64 `indices`, as those of whole entries along an axis of `shape`.
Tensor IndicesOfEntries(const Tensor& indices, const Shape& shape, int axis) {
  const Tensor column = Reshape(Cast(indices, DType::kI64), Shape::Filled(shape.size(), 1).With(axis, indices.size()));
  return BroadcastTo(column, shape.With(axis, indices.size()));
}

// Checks the arguments of a dynamic slice, and gives its indices.
Tensor IndicesOfSlice(PublicCall& call, const Tensor& x, int axis, const Tensor& start, int64_t length) {
  if (!IsInteger(start.dtype()) || start.size() != 1) call.Refuse("the start must be one integer, but it is ", start);
  if (x.rank() == 0 || length < 0 || length > x.dim(axis)) {
    call.Refuse(length, " entries do not fit in axis ", axis, " of ", x);
  }
  if (call.failed()) return call.error();
  return IndicesOfEntries(length == 1 ? start : Reshape(start, {}) + Arange(length), x.shape(), axis);
}

void RequireSameDType(PublicCall& call, const Tensor& x, const Tensor& update) {
  if (update.dtype() == x.dtype()) return;
  call.Refuse("the dtypes of ", x, " and the update ", update, " differ; Cast one of them");
}

// An input that the examples share stays in one piece. Expanding it would cost nothing now, but its gradient would then
// be made once for each example before it is summed.
bool BatchGather(const BatchedOp& op, absl::Span<Tensor> outputs) {
  if (op.batched(0)) return internal::OneMoreAxis(op, outputs);
  const int64_t axis = op.attr(attr::kAxis);
  const Tensor indices = internal::MergeAxes(MoveAxis(op.input(1), 0, axis), axis);
  const Tensor gathered = OpCall(ops::kGather, op.input(0), indices).SetAll(op.attrs()).Set(attr::kUnique, false).Run();
  outputs[0] = MoveAxis(internal::SplitAxis(gathered, axis, op.size(), op.shape(1)[axis]), axis, 0);
  return true;
}

Tensor SaveScattered(const AbstractOperation& op) {
  return OpCall(ops::kGather, op.input(0), op.input(1)).SetAll(op.attrs()).Run();
}

constexpr internal::Undo kUndoScatter{SaveScattered, &ops::kScatter};

absl::Status CheckedShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  if (op.input(0).dtype() != DType::kI64) return Invalid("needs i64, but got ", op.input(0));
  return SameAsInputShape(op, outputs);
}

constexpr OpDef ScatterOp(const char* name, int id) {
  return {.name = name,
          .id = id,
          .op_class = OpClass::kLinear,
          .inputs = 3,
          .attrs = {&attr::kAxis, &attr::kWrap, &attr::kUnique},
          .shape_rule = ScatterShape,
          .batching = internal::OneMoreAxis,
          .aliasing = Aliasing::kUpdate,
          .undo = &kUndoScatter,
          .for_complex = internal::OnPairs};
}

}  // namespace

// (x, i64 indices) -> TakeAlongAxis, where the two agree on every other axis.
constinit const OpDef ops::kGather{.name = "Gather",
                                   .id = kGatherId,
                                   .op_class = OpClass::kLinear,
                                   .inputs = 2,
                                   .attrs = {&attr::kAxis, &attr::kWrap, &attr::kUnique},
                                   .shape_rule = GatherShape,
                                   .batching = BatchGather,
                                   .for_complex = internal::OnPairs};
// (x, i64 indices, updates), under the same condition.
constinit const OpDef ops::kScatter = ScatterOp("Scatter", kScatterId);
constinit const OpDef ops::kScatterAdd = ScatterOp("ScatterAdd", kScatterAddId);
// (i64 x) -> x, or an error unless all its elements lie from `low` to `high`, inclusive.
constinit const OpDef ops::kCheckRange{.name = "CheckRange",
                                       .id = kCheckRangeId,
                                       .attrs = {&attr::kSubject, &attr::kLow, &attr::kHigh},
                                       .shape_rule = CheckedShape,
                                       .batching = internal::OneMoreAxis};

Tensor internal::InRange(const char* subject, const Tensor& x, int64_t low, int64_t high) {
  if (!IsInteger(x.dtype()))
    return PublicCall("CheckRange").Refuse(subject, " must be an integer tensor, but it is ", x);
  return OpCall(ops::kCheckRange, Cast(x, DType::kI64))
      .Set(attr::kSubject, subject)
      .Set(attr::kLow, low)
      .Set(attr::kHigh, high)
      .Run();
}

static Tensor Taken(const Tensor& x, const Tensor& indices, int64_t axis, bool wrap) {
  PublicCall call("Take", x, indices);
  const int along = CheckIndexing(call, x, indices, axis);
  if (x.rank() == 0) call.Refuse("cannot index ", x, ", which has no axes");
  if (call.failed()) return call.error();
  const Shape& shape = x.shape();
  return Reshape(Gathered(x, IndicesOfEntries(indices, shape, along), along, wrap),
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

Tensor Scatter(Tensor x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  return Scattered(ops::kScatter, std::move(x), indices, updates, axis);
}

Tensor ScatterAdd(Tensor x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  return Scattered(ops::kScatterAdd, std::move(x), indices, updates, axis);
}

Tensor DynamicSlice(const Tensor& x, int64_t axis, const Tensor& start, int64_t length) {
  PublicCall call("DynamicSlice", x, start);
  const int along = call.Axis(x, axis);
  const Tensor indices = IndicesOfSlice(call, x, along, start, length);
  return call.failed() ? call.error() : Gathered(x, indices, along, /*wrap=*/false);
}

Tensor DynamicUpdateSlice(Tensor x, int64_t axis, const Tensor& start, const Tensor& update) {
  PublicCall call("DynamicUpdateSlice", x, start, update);
  const int along = call.Axis(x, axis);
  RequireSameDType(call, x, update);
  if (update.rank() != x.rank()) call.Refuse("the update ", update, " must have as many axes as ", x);
  const Tensor indices = IndicesOfSlice(call, x, along, start, update.dim(along));
  if (call.failed() || CarriesError(indices)) return call.failed() ? call.error() : indices;
  return OpCall(ops::kScatter, std::move(x), indices, BroadcastTo(update, indices.shape()))
      .Set(attr::kAxis, along)
      .Set(attr::kWrap, false)
      .Set(attr::kUnique, true)
      .Run();
}

Tensor internal::UpdateRows(Tensor x, const Tensor& indices, const Tensor& rows) {
  PublicCall call("UpdateRows", x, indices, rows);
  CheckIndexing(call, x, indices, 0);
  RequireSameDType(call, x, rows);
  if (x.rank() == 0) call.Refuse("cannot index ", x, ", which has no axes");
  if (call.failed()) return call.error();
  const Shape shape = x.shape();
  const Tensor updates = Reshape(BroadcastTo(rows, indices.shape().Then(shape.From(1))), shape.With(0, indices.size()));
  return OpCall(ops::kScatter, std::move(x), IndicesOfEntries(indices, shape, 0), updates)
      .Set(attr::kAxis, 0)
      .Set(attr::kWrap, true)
      .Run();
}

Tensor OneHot(const Tensor& indices, int64_t depth, DType dtype) {
  PublicCall call("OneHot", indices);
  if (depth < 1) call.Refuse("the depth must be positive, but it is ", depth);
  if (call.failed()) return call.error();
  return Scatter(Zeros(indices.shape().Then(depth), dtype), Unsqueeze(indices, -1),
                 Ones(indices.shape().Then(1), dtype), -1);
}

}  // namespace spool
