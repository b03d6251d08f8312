#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool {
namespace {

using internal::PublicCall;

// Gives an offset that means the same, and that sums with sizes cannot overflow.
int64_t CheckMatrices(PublicCall& call, const Tensor& x, int64_t offset) {
  if (x.rank() < 2) call.Refuse("needs a matrix, or a batch of them, but got ", x);
  return std::clamp(offset, -x.dim(-2), x.dim(-1));
}

Tensor Triangle(const char* function, const Tensor& x, int64_t offset, bool upper) {
  PublicCall call(function, x);
  const int64_t diagonal = CheckMatrices(call, x, offset);
  if (call.failed()) return call.error();
  if (x.size() == 0) return x;
  const DType dtype = x.dim(-2) + x.dim(-1) < INT32_MAX ? DType::kI32 : DType::kI64;
  const Tensor columns = Arange(x.dim(-1), dtype);
  const Tensor on_diagonal = Unsqueeze(Arange(x.dim(-2), dtype) + diagonal, 1);
  return internal::Fused([&] { return Where(upper ? columns >= on_diagonal : columns <= on_diagonal, x, false); });
}

absl::Status FlipShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  for (const int64_t axis : op.attr(attr::kAxes)) SPOOL_RETURN_IF_ERROR(internal::CheckAxis(op.input(0), axis));
  return SameAsInputShape(op, outputs);
}

}  // namespace

// (x) -> x, with each of the axes in reverse.
constinit const OpDef ops::kFlip{.name = "Flip",
                                 .id = kFlipId,
                                 .op_class = OpClass::kLinear,
                                 .attrs = {&attr::kAxes},
                                 .shape_rule = FlipShape,
                                 .batching = internal::OneMoreAxis,
                                 .for_complex = internal::OnPairs};

Tensor Flip(const Tensor& x, const Axes& axes) {
  PublicCall call("Flip", x);
  const Axes resolved = call.DistinctAxes(x, axes);
  if (call.failed()) return call.error();
  return x.size() > 1 ? OpCall(ops::kFlip, x).Set(attr::kAxes, resolved).Run() : x;
}

Tensor Roll(const Tensor& x, int64_t shift, int64_t axis) {
  PublicCall call("Roll", x);
  const int along = call.Axis(x, axis);
  if (call.failed()) return call.error();
  const int64_t size = x.dim(along);
  if (size == 0 || shift % size == 0) return x;
  const int64_t cut = -(shift % size);
  return Concat({Slice(x, along, cut, size), Slice(x, along, 0, cut)}, along);
}

Tensor Tile(const Tensor& x, const Dims& repeats) {
  PublicCall call("Tile", x);
  if (!internal::CheckShape(repeats).ok()) call.Refuse("cannot repeat ", x, " by ", repeats);
  if (call.failed()) return call.error();
  Tensor tiled = Reshape(x, Shape::Filled(repeats.size() - x.rank(), 1).Then(x.shape()));
  for (int i = 0; i < repeats.size(); ++i) {
    if (repeats[i] == 1) continue;
    if (CarriesError(tiled)) break;
    // Merging the other axes leaves room for the new one at any rank.
    const Shape shape = tiled.shape();
    const int axis = shape.size() - repeats.size() + i;
    const Shape once = {shape.First(axis).Product(), 1, shape[axis], shape.From(axis + 1).Product()};
    tiled = BroadcastTo(Reshape(tiled, once), once.With(1, repeats[i]));
    if (!CarriesError(tiled)) tiled = Reshape(tiled, shape.With(axis, shape[axis] * repeats[i]));
  }
  return tiled;
}

Tensor Tril(const Tensor& x, int64_t offset) { return Triangle("Tril", x, offset, /*upper=*/false); }

Tensor Triu(const Tensor& x, int64_t offset) { return Triangle("Triu", x, offset, /*upper=*/true); }

Tensor Diagonal(const Tensor& x, int64_t offset) {
  PublicCall call("Diagonal", x);
  const int64_t diagonal = CheckMatrices(call, x, offset);
  if (call.failed()) return call.error();
  const int64_t row = std::max<int64_t>(-diagonal, 0);
  const int64_t column = std::max<int64_t>(diagonal, 0);
  const int64_t step = x.dim(-1) + 1;
  const int64_t start = row * x.dim(-1) + column;
  return Slice(Flatten(x, -2), -1, start, start + step * std::min(x.dim(-2) - row, x.dim(-1) - column), step);
}

}  // namespace spool
