#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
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

bool CanPad(int64_t size, PadWidth width, PadMode mode) {
  constexpr int64_t kMost = int64_t{1} << 56;
  const auto [least, most] = std::minmax(width.before, width.after);
  if (least < -kMost || most > kMost) return false;
  const int64_t kept = size + std::min<int64_t>(width.before, 0) + std::min<int64_t>(width.after, 0);
  switch (mode) {
    case PadMode::kConstant: return kept >= 0;
    case PadMode::kCircular: return kept >= 0 && most <= kept;
    case PadMode::kReflect: return size + least + most >= 0 && (most < size || most == 0);
    case PadMode::kReplicate: return size + least + most >= 0 && (size > 0 || most == 0);
  }
  return false;
}

Tensor PadAxis(const Tensor& x, int64_t axis, PadWidth width, const PadOptions& options) {
  const int64_t size = x.dim(axis);
  if (options.mode == PadMode::kReflect || options.mode == PadMode::kReplicate) {
    const int64_t last = size - 1;
    const int64_t first = -width.before;
    const int64_t end = size + width.after;
    const auto margin = [&](int64_t start, int64_t stop) {
      const Tensor position = Arange(start, stop);
      return Take(x, options.mode == PadMode::kReflect ? last - Abs(last - Abs(position)) : Clip(position, 0, last),
                  axis);
    };
    const Tensor inside = Slice(x, axis, std::clamp<int64_t>(first, 0, size), std::clamp<int64_t>(end, 0, size));
    return Concat({margin(first, std::min<int64_t>(end, 0)), inside, margin(std::max(first, size), end)}, axis);
  }
  const int64_t before = std::max<int64_t>(width.before, 0);
  const int64_t after = std::max<int64_t>(width.after, 0);
  const Tensor kept = Slice(x, axis, before - width.before, size + width.after - after);
  const auto margin = [&](int64_t start, int64_t count) {
    if (options.mode == PadMode::kCircular) return Slice(kept, axis, start, start + count);
    return Full(x.shape().With(axis, count), options.value, x.dtype());
  };
  return Concat({margin(kept.dim(axis) - before, before), kept, margin(0, after)}, axis);
}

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
  const Tensor columns = Arange(x.dim(-1));
  const Tensor on_diagonal = Unsqueeze(Arange(x.dim(-2)) + diagonal, 1);
  return Where(upper ? columns >= on_diagonal : columns <= on_diagonal, x, false);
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
                                 .batching = internal::OneMoreAxis};

Tensor Pad(const Tensor& x, absl::Span<const PadWidth> widths, const PadOptions& options) {
  PublicCall call("Pad", x);
  const int64_t first = x.rank() - static_cast<int64_t>(widths.size());
  if (first < 0) call.Refuse("got widths for ", widths.size(), " axes, but ", x, " has ", x.rank());
  if (options.mode != PadMode::kConstant && options.value.ToDouble() != 0)
    call.Refuse("only constant padding takes a value");
  if (call.failed()) return call.error();
  Tensor padded = x;
  for (int64_t axis = first; axis < x.rank() && !CarriesError(padded); ++axis) {
    const PadWidth width = widths[axis - first];
    if (!CanPad(x.dim(axis), width, options.mode)) {
      return call.Refuse("axis ", axis, " of ", x, " is too short for the widths ", width.before, " and ", width.after);
    }
    if (width.before != 0 || width.after != 0) padded = PadAxis(padded, axis, width, options);
  }
  return padded;
}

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
  if (!CheckShape(repeats).ok()) call.Refuse("cannot repeat ", x, " by ", repeats);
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
