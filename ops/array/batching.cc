#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/layout.h>

#include <algorithm>

namespace spool {
namespace {

Axes OneLater(Axes axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

}  // namespace

void BatchedOp::MarkShared(int output) const { shared_.push_back(output); }

bool BatchedOp::shared(int output) const { return std::ranges::find(shared_, output) != shared_.end(); }

Tensor BatchedOp::Expanded(int i) const { return BroadcastTo(input(i), Shape(size_).Then(shape(i))); }

Tensor BatchedOp::Aligned(int i, int rank) const {
  if (!batched(i) || shape(i).size() == rank) return input(i);
  return Reshape(input(i), Shape(size_).Then(Shape::Filled(rank - shape(i).size(), 1)).Then(shape(i)));
}

namespace internal {

int HighestRank(const BatchedOp& op) {
  int rank = 0;
  for (int i = 0; i < op.num_inputs(); ++i) rank = std::max(rank, op.shape(i).size());
  return rank;
}

Tensor MergeAxes(const Tensor& x, int64_t axis) { return Flatten(x, axis, axis + 1); }

Tensor SplitAxis(const Tensor& x, int64_t axis, int64_t outer, int64_t inner) {
  if (x.rank() <= axis) return x;  // It failed.
  return Reshape(x, x.shape().First(axis).Then({outer, inner}).Then(x.shape().From(axis + 1)));
}

bool BatchElementwise(const BatchedOp& op, absl::Span<Tensor> outputs) {
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) call.Add(op.Aligned(i, HighestRank(op)));
  call.SetAll(op.attrs()).Run(outputs);
  return true;
}

bool OneMoreAxis(const BatchedOp& op, absl::Span<Tensor> outputs) {
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) call.Add(op.Expanded(i));
  call.SetAll(op.attrs());
  const auto has = [&](const AttrKey& key) { return op.attrs().Find(key) != nullptr; };
  if (has(attr::kAxis)) call.Set(attr::kAxis, op.attr(attr::kAxis) + 1);
  if (has(attr::kAxes)) call.Set(attr::kAxes, OneLater(op.attr(attr::kAxes)));
  if (has(attr::kOrder)) call.Set(attr::kOrder, Axes(0).Then(OneLater(op.attr(attr::kOrder))));
  if (has(attr::kShape)) call.Set(attr::kShape, Shape(op.size()).Then(op.attr(attr::kShape)));
  if (has(attr::kStarts)) call.Set(attr::kStarts, Dims(0).Then(op.attr(attr::kStarts)));
  if (has(attr::kSteps)) call.Set(attr::kSteps, Dims(1).Then(op.attr(attr::kSteps)));
  call.Run(outputs);
  return true;
}

}  // namespace internal
}  // namespace spool
