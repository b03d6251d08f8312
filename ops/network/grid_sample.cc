#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/resize.h>
#include <spool/ops/slice.h>

namespace spool {
namespace {

// For each point: an entry that it reads, and the share that this has.
struct GridTap {
  Tensor position;
  Tensor weight;
};

// Brings coordinates, which count entries, back within an axis of `size`, unless zeros lie beyond it.
Tensor WithinAxis(Tensor at, int64_t size, const GridSampleOptions& options) {
  if (options.padding == GridPadding::kZeros) return at;
  const double margin = options.align_corners ? 0 : 0.5;
  const double span = static_cast<double>(size - 1) + 2 * margin;
  if (options.padding == GridPadding::kReflection && span > 0) {
    const Tensor along = Remainder(at + margin, 2 * span);
    at = Where(along <= span, along, 2 * span - along) - margin;
  }
  return Clip(std::move(at), 0, size - 1);
}

std::vector<GridTap> TapsAlong(const Tensor& coordinates, int64_t size, const GridSampleOptions& options) {
  const bool cubic = options.mode == GridSampleMode::kCubic;
  Tensor at = options.align_corners ? (coordinates + 1) / 2 * (size - 1) : ((coordinates + 1) * size - 1) / 2;
  if (!cubic) at = WithinAxis(std::move(at), size, options);
  const Tensor base = StopGradient(options.mode == GridSampleMode::kNearest ? Round(at) : Floor(at));
  const Tensor past = at - base;
  std::vector<GridTap> taps;
  const auto add = [&](int offset, Operand weight) {
    const Tensor entry = cubic ? WithinAxis(base + offset, size, options) : base + offset;
    const Tensor inside = entry >= 0 && entry < size;
    taps.push_back({Cast(Where(inside, entry, 0), DType::kI64), Cast(Where(inside, std::move(weight), 0), at.dtype())});
  };
  if (options.mode == GridSampleMode::kNearest) add(0, 1);
  for (int offset = 0; options.mode == GridSampleMode::kLinear && offset < 2; ++offset)
    add(offset, offset == 0 ? 1 - past : past);
  for (int offset = -1; cubic && offset < 3; ++offset)
    add(offset, internal::CubicWeight(offset <= 0 ? past - offset : offset - past));
  return taps;
}

}  // namespace

Tensor internal::CubicWeight(const Tensor& distance, double a) {
  const Tensor near = ((a + 2) * distance - (a + 3)) * Square(distance) + 1;
  const Tensor far = a * (((distance - 5) * distance + 8) * distance - 4);
  return Where(distance <= 1, near, Where(distance < 2, far, 0));
}

Tensor GridSample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  internal::PublicCall call("GridSample", x, grid);
  const int64_t axes = x.rank() - 2;
  if (axes < 1 || axes > 3 || grid.rank() < 2 || grid.dim(0) != x.dim(0) || grid.dim(-1) != axes ||
      !IsFloating(x.dtype()) || grid.dtype() != x.dtype() || x.shape().From(2).Product() == 0) {
    call.Refuse("cannot read ", x, " at the points of ", grid);
  }
  if (call.failed()) return call.error();

  const Shape results = grid.shape().First(grid.rank() - 1).From(1);
  const Tensor points = Reshape(internal::Widen(grid), {x.dim(0), 1, results.Product(), axes});
  std::vector<GridTap> taps = TapsAlong(Select(points, -1, axes - 1), x.dim(2), options);
  for (int64_t axis = 1; axis < axes; ++axis) {
    const std::vector<GridTap> outer = std::exchange(taps, {});
    const int64_t size = x.dim(2 + axis);
    for (const GridTap& b : TapsAlong(Select(points, -1, axes - 1 - axis), size, options)) {
      for (const GridTap& a : outer) taps.push_back({a.position * size + b.position, a.weight * b.weight});
    }
  }
  const Tensor planes = Flatten(internal::Widen(x), 2);
  const Tensor sum = internal::Fused([&] {
    Tensor total;
    for (const auto& [position, weight] : taps) {
      // An entry of no weight must not bring its infinity or NaN.
      Tensor term = ChainProduct(weight, TakeAlongAxis(planes, BroadcastTo(position, {-1, x.dim(1), -1}), 2));
      total = total.defined() ? std::move(total) + std::move(term) : std::move(term);
    }
    return total;
  });
  return Cast(Reshape(sum, x.shape().First(2).Then(results)), x.dtype());
}

}  // namespace spool
