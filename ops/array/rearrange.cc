#include <spool/abstract/execution/public_call.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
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
    const Tensor position = Arange(width.before + size + width.after) - width.before;
    const int64_t last = size - 1;
    return Take(x, options.mode == PadMode::kReflect ? last - Abs(last - Abs(position)) : Clip(position, 0, last),
                axis);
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

}  // namespace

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
  Tensor flipped = x;
  for (const int64_t axis : resolved) {
    if (x.size() > 1) flipped = Take(flipped, x.dim(axis) - 1 - Arange(x.dim(axis)), axis);
  }
  return flipped;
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
    const int axis = i - repeats.size() - 1;
    const Tensor once = Unsqueeze(tiled, axis);
    if (CarriesError(once)) return once;
    tiled = Flatten(BroadcastTo(once, once.shape().With(once.rank() + axis, repeats[i])), axis, axis + 1);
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
