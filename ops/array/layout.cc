#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/layout.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool {
namespace {

using internal::Invalid;
using internal::PublicCall;

absl::Status ReshapeShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const Shape& shape = op.attr(attr::kShape);
  SPOOL_RETURN_IF_ERROR(internal::CheckShape(shape));
  if (shape.Product() != x.size()) {
    return Invalid("cannot reshape ", x, " to ", shape, ": it has ", x.size(), " elements, not ", shape.Product());
  }
  outputs[0] = {x.dtype(), shape};
  return absl::OkStatus();
}

// Works from the innermost axis. Each new axis takes its elements from a run of old ones that are evenly spaced.
bool ReshapeView(const AbstractOperation& op, const Shape& result, internal::ViewLayout& layout) {
  const Shape& shape = op.input(0).shape();
  Dims strides = result;
  int next = shape.size() - 1;
  int64_t run = 1;  // How many evenly spaced elements are not yet given to a new axis.
  int64_t step = 1;
  for (int axis = result.size() - 1; axis >= 0 && op.input(0).size() > 0; --axis) {
    for (; run % result[axis] != 0; --next) {
      if (shape[next] == 1) continue;
      if (run == 1) step = layout.strides[next];
      if (layout.strides[next] != step * run) return false;
      run *= shape[next];
    }
    strides[axis] = step;
    step *= result[axis];
    run /= result[axis];
  }
  layout.strides = strides;
  return true;
}

absl::Status PermuteShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const Axes& order = op.attr(attr::kOrder);
  bool complete = order.size() == x.rank();
  for (int axis = 0; axis < x.rank(); ++axis) complete &= order.Contains(axis);
  if (!complete) return Invalid(order, " does not name each axis of ", x, " once");
  outputs[0] = {x.dtype(), x.shape().Permuted(order)};
  return absl::OkStatus();
}

bool PermuteView(const AbstractOperation& op, const Shape&, internal::ViewLayout& layout) {
  layout.strides = layout.strides.Permuted(op.attr(attr::kOrder));
  return true;
}

absl::Status BroadcastShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const Shape& shape = op.attr(attr::kShape);
  outputs[0] = {x.dtype(), shape};
  if (internal::BroadcastWith(outputs[0].shape, x.shape()) && outputs[0].shape == shape) return absl::OkStatus();
  return Invalid("cannot broadcast ", x, " to ", shape);
}

bool BroadcastView(const AbstractOperation& op, const Shape& result, internal::ViewLayout& layout) {
  const Shape& shape = op.input(0).shape();
  Dims strides = Dims::Filled(result.size() - shape.size(), 0);
  for (int axis = 0; axis < shape.size(); ++axis) strides.push_back(shape[axis] == 1 ? 0 : layout.strides[axis]);
  layout.strides = strides;
  return true;
}

Tensor Reordered(const Tensor& x, const Axes& order) {
  if (order.size() == x.rank() && std::is_sorted(order.begin(), order.end())) return x;
  return OpCall(ops::kPermute, x).Set(attr::kOrder, order).Run();
}

bool BatchBroadcastTo(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const Shape& shape = op.attr(attr::kShape);
  outputs[0] = BroadcastTo(op.Aligned(0, shape.size()), Shape(op.size()).Then(shape));
  return true;
}

}  // namespace

constinit const OpDef ops::kReshape{.name = "Reshape",
                                    .id = kReshapeId,
                                    .op_class = OpClass::kLinear,
                                    .attrs = {&attr::kShape},
                                    .shape_rule = ReshapeShape,
                                    .view = ReshapeView,
                                    .batching = internal::OneMoreAxis,
                                    .for_complex = internal::OnPairs};

constinit const OpDef ops::kPermute{.name = "Permute",
                                    .id = kPermuteId,
                                    .op_class = OpClass::kLinear,
                                    .attrs = {&attr::kOrder},
                                    .shape_rule = PermuteShape,
                                    .view = PermuteView,
                                    .batching = internal::OneMoreAxis,
                                    .for_complex = internal::OnPairs};

constinit const OpDef ops::kBroadcastTo{.name = "BroadcastTo",
                                        .id = kBroadcastToId,
                                        .op_class = OpClass::kLinear,
                                        .attrs = {&attr::kShape},
                                        .shape_rule = BroadcastShape,
                                        .view = BroadcastView,
                                        .batching = BatchBroadcastTo,
                                        .for_complex = internal::OnPairs};

Tensor Reshape(const Tensor& x, const Shape& shape) {
  PublicCall call("Reshape", x);
  if (call.failed()) return call.error();
  Shape resolved = shape;
  if (auto* open = std::find(resolved.begin(), resolved.end(), -1); open != resolved.end()) {
    *open = 1;
    if (resolved.Contains(-1)) return call.Refuse("only one size in ", shape, " can be -1");
    const int64_t known = internal::CheckShape(resolved).ok() ? resolved.Product() : 0;
    if (known == 0 || x.size() % known != 0) {
      return call.Refuse("cannot reshape ", x, " to ", shape, ": no single size for -1 gives ", x.size(), " elements");
    }
    *open = x.size() / known;
  }
  if (resolved == x.shape() && !resolved.overflowed()) return x;
  return OpCall(ops::kReshape, x).Set(attr::kShape, resolved).Run();
}

Tensor Flatten(const Tensor& x, int64_t start, int64_t end) {
  PublicCall call("Flatten", x);
  const int first = call.Axis(x, start);
  const int last = call.Axis(x, end);
  if (first > last) call.Refuse("axis ", start, " of ", x, " comes after axis ", end);
  if (call.failed()) return call.error();
  if (x.rank() == 0) return Reshape(x, {1});
  const Shape& shape = x.shape();
  return Reshape(x, shape.First(first).Then(shape.First(last + 1).From(first).Product()).Then(shape.From(last + 1)));
}

Tensor Squeeze(const Tensor& x, int64_t axis) {
  PublicCall call("Squeeze", x);
  const int at = call.Axis(x, axis);
  if (call.failed()) return call.error();
  return x.dim(at) == 1 ? Reshape(x, x.shape().Without(at)) : x;
}

Tensor Unsqueeze(const Tensor& x, int64_t axis) {
  PublicCall call("Unsqueeze", x);
  const int at = call.Axis(x, axis, /*added=*/1);
  if (call.failed()) return call.error();
  return Reshape(x, x.shape().First(at).Then(1).Then(x.shape().From(at)));
}

Tensor Permute(const Tensor& x, const Axes& axes) {
  PublicCall call("Permute", internal::AnySizes{x});
  const Axes order = call.DistinctAxes(x, axes);
  return call.failed() ? call.error() : Reordered(x, order);
}

Tensor Transpose(const Tensor& x, int64_t a, int64_t b) {
  PublicCall call("Transpose", internal::AnySizes{x});
  const int first = call.Axis(x, a);
  const int second = call.Axis(x, b);
  if (call.failed()) return call.error();
  Axes order = Axes::Iota(x.rank());
  std::swap(order[first], order[second]);
  return Reordered(x, order);
}

Tensor MoveAxis(const Tensor& x, int64_t from, int64_t to) {
  PublicCall call("MoveAxis", internal::AnySizes{x});
  const int source = call.Axis(x, from);
  const int target = call.Axis(x, to);
  if (call.failed()) return call.error();
  if (source == target) return x;
  const Axes others = Axes::Iota(x.rank()).Without(source);
  return Reordered(x, others.First(target).Then(source).Then(others.From(target)));
}

Tensor BroadcastTo(const Tensor& x, const Shape& shape) {
  const PublicCall call("BroadcastTo", x);
  if (call.failed()) return call.error();
  Shape resolved = shape;
  for (int back = 1; back <= std::min(x.rank(), shape.size()); ++back) {
    if (int64_t& size = resolved[shape.size() - back]; size == -1) size = x.dim(-back);
  }
  if (resolved == x.shape() && !resolved.overflowed()) return x;
  return OpCall(ops::kBroadcastTo, x).Set(attr::kShape, resolved).Run();
}

}  // namespace spool
