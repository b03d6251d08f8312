// The operators that read and write by tensors of indices.
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/network/recurrence.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>

namespace spool::internal::onnx {
namespace {

Values Gathered(const Call& c) {
  // One known index gives a view.
  if (c.value(1).known && c.x(1).rank() == 0) return Select(c.x(), c.Int("axis", 0), c.ReadInteger(1));
  return Take(c.x(), c.x(1), c.Int("axis", 0));
}

Tensor FromFront(const Tensor& indices, int64_t size) {
  const Tensor wide = Cast(indices, DType::kI64);
  return Where(wide < 0, wide + size, wide);
}

Tensor Scattered(const Call& c, const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  const int reduction = c.Word("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction < 2) return (reduction == 0 ? Scatter : ScatterAdd)(x, indices, updates, axis);
  if (reduction < 5) return ScatterReduce(x, indices, updates, axis, static_cast<ScatterReduction>(reduction - 2));
  if (!IsFloating(x.dtype())) Refuse("Spool lacks the mean of ", x.dtype());
  const auto summed = [&](const Tensor& own, const Tensor& terms) {
    return ScatterAdd(Widen(own), indices, Widen(terms), axis);
  };
  return RoundLike(summed(x, updates) / summed(OnesLike(x), OnesLike(updates)), x);
}

Values ScatterElements(const Call& c) {
  const int axis = AxisOf(c.Int("axis", 0), c.x().rank());
  return Scattered(c, c.x(), FromFront(c.x(1), c.x().dim(axis)), c.x(2), axis);
}

// `x` as rows, and the row that each tuple on the last axis of `indices` names within its own batch.
std::pair<Tensor, Tensor> RowsAndPositions(const Tensor& x, const Tensor& indices, int64_t batch_axes) {
  const int64_t depth = indices.dim(-1);
  if (batch_axes < 0 || batch_axes >= indices.rank() || depth > x.rank() - batch_axes ||
      indices.shape().First(batch_axes) != x.shape().First(batch_axes)) {
    Refuse("the indices ", indices, " do not fit ", x);
  }
  const Shape batch = x.shape().First(batch_axes);
  Tensor position = AlongAxis(Reshape(Arange(batch.Product()), batch), 0, indices.rank() - 1);
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t size = x.dim(batch_axes + i);
    position = position * size + FromFront(InRange("an index", Select(indices, -1, i), -size, size - 1), size);
  }
  return {Reshape(x, Shape(x.shape().First(batch_axes + depth).Product()).Then(x.shape().From(batch_axes + depth))),
          BroadcastTo(position, indices.shape().First(indices.rank() - 1))};
}

Values GatherNd(const Call& c) {
  const auto [rows, positions] = RowsAndPositions(c.x(), c.x(1), c.Int("batch_dims", 0));
  return Take(rows, positions);
}

Values ScatterNd(const Call& c) {
  const auto [rows, positions] = RowsAndPositions(c.x(), c.x(1), 0);
  const Tensor updates = Checked(Reshape(c.x(2), rows.shape().With(0, positions.size())));
  const Tensor indices = BroadcastTo(AlongAxis(Flatten(positions), 0, rows.rank()), updates.shape());
  return Reshape(Scattered(c, rows, indices, updates, 0), c.x().shape());
}

Values TensorScatter(const Call& c) {
  const Tensor cache = c.x();
  const Tensor update = c.x(1);
  const int axis = AxisOf(c.Int("axis", -2), cache.rank());
  Tensor positions = AlongAxis(Arange(update.dim(axis)), axis, cache.rank());
  if (c.Has(2)) positions = positions + AlongAxis(c.x(2), 0, cache.rank());
  if (c.Word("mode", {"linear", "circular"}) == 1) positions = Remainder(positions, cache.dim(axis));
  return Scatter(cache, BroadcastTo(positions, update.shape()), update, axis);
}

Values OneHot(const Call& c) {
  const int64_t depth = c.ReadInteger(1);
  const Tensor hot = Unsqueeze(FromFront(c.x(), depth), -1) == Arange(depth);
  return MoveAxis(Where(hot, Select(c.x(2), 0, 1), Select(c.x(2), 0, 0)), -1, c.Int("axis", -1));
}

Values ReverseSequence(const Call& c) {
  const int64_t time = AxisOf(c.Int("time_axis", 0), 2);
  if (c.Int("batch_axis", 1) != 1 - time) Refuse("its time and its batch must be the first two axes");
  return Transpose(ReversedWithin(Transpose(c.x(0, 2, kMaxRank), 0, time), c.x(1)), 0, time);
}

// clang-format off
constexpr Operator kIndexOperators[] = {
    {"Gather",          Gathered, "axis"},
    {"GatherElements",  SPOOL_RUN(TakeAlongAxis(c.x(), FromFront(c.x(1), c.x().dim(c.Int("axis", 0))), c.Int("axis", 0))), "axis"},
    {"GatherND",        GatherNd, "batch_dims"},
    {"Scatter",         ScatterElements, "axis"},
    {"ScatterElements", ScatterElements, "axis reduction"},
    {"ScatterND",       ScatterNd, "reduction"},
    {"TensorScatter",   TensorScatter, "axis mode"},
    {"OneHot",          OneHot, "axis", 0b10},
    {"ReverseSequence", ReverseSequence, "batch_axis time_axis"},
};
// clang-format on

}  // namespace

absl::Span<const Operator> IndexOperators() { return kIndexOperators; }

}  // namespace spool::internal::onnx
