// The operators that slide a window over the spatial axes: convolutions and pools.
#include <spool/onnx/import/operators.h>
#include <spool/ops/activation.h>
#include <spool/ops/cast.h>
#include <spool/ops/conv.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/pooling.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/ops/statistics.h>

#include <algorithm>
#include <cmath>

namespace spool::internal::onnx {
namespace {

// An attribute with `count` entries, each of at least `least`, which is also the default.
Dims PerAxis(const Call& c, const char* name, int count, int64_t least) {
  const Integers given = c.List<int64_t>(name, Integers(count, least));
  if (std::ssize(given) != count) Refuse("needs ", count, " ", name, ", but got ", given.size());
  for (const int64_t entry : given) Bounded(name, entry, least);
  return given;
}

enum AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

struct Geometry {
  Geometry(const Call& c, const Shape& its_sizes, const Shape& its_kernel)
      : sizes(its_sizes),
        kernel(its_kernel),
        strides(PerAxis(c, "strides", sizes.size(), 1)),
        dilations(PerAxis(c, "dilations", sizes.size(), 1)),
        auto_pad(static_cast<AutoPad>(c.Word("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {
    constexpr int kMaxAxes = 4;
    if (kernel.size() != rank() || rank() < 1 || rank() > kMaxAxes)
      Refuse("the window ", kernel, " does not fit ", sizes);
    const Dims pads = PerAxis(c, "pads", 2 * rank(), 0);
    before = pads.First(rank());
    after = pads.From(rank());
    for (int axis = 0; axis < rank(); ++axis) {
      Bounded("a size of the window", kernel[axis]);
      const int64_t stride = strides[axis];
      const int64_t size = Bounded("a spatial size", sizes[axis], 0);
      if (auto_pad >= kSameUpper) Share(axis, ((size + stride - 1) / stride - 1) * stride + Reach(axis) - size);
      const int64_t room = size + before[axis] + after[axis] - Reach(axis);
      const int64_t whole = room < 0 ? 0 : room / stride + 1;
      const bool one_more = c.Flag("ceil_mode") && room % stride != 0 && whole * stride < size + before[axis];
      results.push_back(whole + (one_more ? 1 : 0));
    }
  }

  int rank() const { return sizes.size(); }
  int64_t Reach(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

  void Share(int axis, int64_t total) {
    total = std::max<int64_t>(total, 0);
    before[axis] = auto_pad == kSameUpper ? total / 2 : total - total / 2;
    after[axis] = total - before[axis];
  }

  // Whether Spool's own pools take it.
  bool IsPlain() const {
    const auto is_narrow = [&](int64_t axis) { return 2 * before[axis] <= kernel[axis]; };
    return rank() <= 3 && before == after && std::ranges::all_of(Axes::Iota(rank()), is_narrow);
  }

  // All three are [windows..., taps].
  struct Taps {
    // In the flattened spatial axes, or 0 for a tap that is outside them.
    Tensor positions;
    Tensor inside;
    Tensor within_padding;
  };

  Taps AllTaps() const {
    Taps taps{Scalar(int64_t{0}), Scalar(true), Scalar(true)};
    for (int axis = 0; axis < rank(); ++axis) {
      const Tensor at = AlongAxis(Arange(results[axis]) * strides[axis] - before[axis], axis, 2 * rank()) +
                        AlongAxis(Arange(kernel[axis]) * dilations[axis], rank() + axis, 2 * rank());
      taps = {taps.positions * sizes[axis] + at, taps.inside && at >= 0 && at < sizes[axis],
              taps.within_padding && at < sizes[axis] + after[axis]};
    }
    const auto merged = [&](const Tensor& x) { return Checked(Reshape(x, results.Then(kernel.Product()))); };
    return {merged(Where(taps.inside, taps.positions, 0)), merged(taps.inside), merged(taps.within_padding)};
  }

  Shape sizes;
  Shape kernel;
  Dims strides;
  Dims dilations;
  AutoPad auto_pad;
  Dims before;
  Dims after;
  Shape results;
};

Geometry PoolOf(const Call& c) { return {c, c.x(0, 3, kMaxRank).shape().From(2), c.List<int64_t>("kernel_shape")}; }

// [batch, channel, windows..., taps], with `filler` outside the input.
Tensor WindowsOf(const Tensor& x, const Geometry::Taps& taps, Number filler) {
  return Where(taps.inside, Take(Flatten(x, 2), taps.positions, 2), filler);
}

Values MaxPooled(const Call& c) {
  const Geometry g = PoolOf(c);
  const Tensor x = c.x();
  if (g.IsPlain() && !c.Wants(1)) return MaxPool(x, {g.kernel, g.strides, g.before, g.dilations, c.Flag("ceil_mode")});
  const Geometry::Taps taps = g.AllTaps();
  const Tensor windows =
      Checked(WindowsOf(x, taps, IsDifferentiable(x.dtype()) ? Number(-INFINITY) : MinInteger(x.dtype())));
  // The padding never wins, even among values as low as it.
  const Tensor greatest = Max(windows, -1, kKeep);
  const Tensor tap = ArgMax(taps.inside && (windows == greatest || IsNan(windows)), -1, kKeep);
  Tensor position = Squeeze(TakeAlongAxis(BroadcastTo(taps.positions, windows.shape()), tap, -1), -1);
  if (c.Flag("storage_order")) {
    Shape reversed = g.sizes;
    Axes order = Axes::Iota(g.rank());
    std::ranges::reverse(reversed);
    std::ranges::reverse(order);
    position = Take(Flatten(Permute(Reshape(Arange(g.sizes.Product()), reversed), order)), position);
  }
  const Tensor plane = Reshape(Arange(x.dim(0) * x.dim(1)), x.shape().First(2)) * g.sizes.Product();
  return {Squeeze(TakeAlongAxis(windows, tap, -1), -1), position + AlongAxis(plane, 0, x.rank())};
}

Values AveragePooled(const Call& c) {
  const Geometry g = PoolOf(c);
  const bool counts_padding = c.Flag("count_include_pad");
  if (g.IsPlain() && g.dilations.Product() == 1)
    return AvgPool(c.x(), {g.kernel, g.strides, g.before, c.Flag("ceil_mode"), counts_padding});
  if (counts_padding && c.Flag("ceil_mode") && g.dilations.Product() > 1)
    Refuse("with dilations, ceil_mode and count_include_pad together, runtimes differ on what the last window counts");
  const Geometry::Taps taps = g.AllTaps();
  const Tensor counts = Sum(counts_padding ? taps.within_padding : taps.inside, -1);
  return RoundLike(Sum(WindowsOf(Widen(c.x()), taps, 0), -1) / counts, c.x());
}

NormOptions PowerOf(const Call& c, bool keep_dims) { return {keep_dims, static_cast<double>(c.Int("p", 2))}; }
Axes SpatialAxes(const Call& c) { return Axes::Iota(c.x(0, 2, kMaxRank).rank()).From(2); }

Values MaxUnpooled(const Call& c) {
  const Geometry g = PoolOf(c);
  Shape shape = c.x().shape();
  for (int axis = 0; axis < g.rank(); ++axis)
    shape[2 + axis] = (g.sizes[axis] - 1) * g.strides[axis] + g.kernel[axis] - g.before[axis] - g.after[axis];
  if (c.Has(2)) shape = c.ReadIntegers(2);
  return Reshape(Scatter(Flatten(Zeros(shape, c.x().dtype())), Flatten(c.x(1)), Flatten(c.x()), 0), shape);
}

Values ColumnsToImage(const Call& c) {
  const Tensor x = c.x(0, 3, 3);
  const Geometry g(c, c.ReadIntegers(1), c.ReadIntegers(2));
  const Geometry::Taps taps = g.AllTaps();
  const int64_t channels = x.dim(1) / Bounded("the size of a block", g.kernel.Product());
  const Tensor columns = Transpose(Reshape(x, {x.dim(0), channels, g.kernel.Product(), g.results.Product()}));
  const Tensor terms = Checked(Where(Flatten(taps.inside), Flatten(columns, 2), 0));
  const Tensor zeros = Zeros({x.dim(0), channels, g.sizes.Product()}, x.dtype());
  const Tensor sums = ScatterAdd(zeros, BroadcastTo(Flatten(taps.positions), terms.shape()), terms, 2);
  return Reshape(sums, Shape({x.dim(0), channels}).Then(g.sizes));
}

Values ConvTransposed(const Call& c) {
  Geometry g(c, c.x(0, 3, kMaxRank).shape().From(2), c.x(1, 3, kMaxRank).shape().From(2));
  const Dims extra = PerAxis(c, "output_padding", g.rank(), 0);
  const Dims wanted = PerAxis(c, "output_shape", g.rank(), 1);
  std::vector<PadWidth> widths;
  bool plain = true;
  for (int axis = 0; axis < g.rank(); ++axis) {
    const int64_t full = (g.sizes[axis] - 1) * g.strides[axis] + g.Reach(axis);
    int64_t size = full + extra[axis] - g.before[axis] - g.after[axis];
    if (c.Has("output_shape") || g.auto_pad >= kSameUpper) {
      size = c.Has("output_shape") ? wanted[axis] : g.sizes[axis] * g.strides[axis];
      g.Share(axis, full + extra[axis] - size);
    }
    widths.push_back({-g.before[axis], size - full + g.before[axis]});
    plain &= size == full + extra[axis] - 2 * g.before[axis] && extra[axis] < g.strides[axis];
  }
  const int64_t groups = c.Int("group", 1);
  if (plain) return ConvTranspose(c.x(), c.x(1), c.Optional(2), {g.strides, g.before, g.dilations, groups, extra});
  const Tensor y = Pad(ConvTranspose(c.x(), c.x(1), {g.strides, 0, g.dilations, groups}), widths);
  return c.Has(2) ? y + AlongAxis(c.x(2), 1, y.rank()) : y;
}

Values CausalConv(const Call& c) {
  const Tensor x = c.x(0, 3, 3);
  const int64_t dilation = Bounded("dilation", c.Int("dilation", 1));
  const int64_t kept = (Bounded("the size of the kernel", c.x(1, 3, 3).dim(2)) - 1) * dilation;
  const Tensor all = Concat({c.Has(3) ? c.x(3) : Zeros(x.shape().With(2, kept), x.dtype()), x}, 2);
  const Tensor state = Slice(all, 2, x.dim(2), INT64_MAX);
  if (x.size() == 0) return {x, state};
  const Tensor y =
      Conv(Widen(all), Widen(c.x(1)), c.Has(2) ? Widen(c.x(2)) : Tensor(), {.dilation = dilation, .groups = x.dim(1)});
  return {RoundLike(c.Word("activation", {"none", "silu", "swish"}) > 0 ? Silu(y) : y, x), state};
}

// clang-format off
constexpr Operator kWindowOperators[] = {
    {"Conv",                SPOOL_RUN(Convolve(c, c.x(), c.x(1), c.Optional(2))), "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose",       ConvTransposed, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"CausalConvWithState", CausalConv, "activation dilation"},
    {"MaxPool",             MaxPooled, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"AveragePool",         AveragePooled, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"LpPool",              SPOOL_RUN(Norm(WindowsOf(c.x(), PoolOf(c).AllTaps(), 0), -1, PowerOf(c, false))),
                            "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"GlobalAveragePool",   SPOOL_RUN(Mean(c.x(), SpatialAxes(c), kKeep))},
    {"GlobalMaxPool",       SPOOL_RUN(Max(c.x(), SpatialAxes(c), kKeep))},
    {"GlobalLpPool",        SPOOL_RUN(Norm(c.x(), SpatialAxes(c), PowerOf(c, true))), "p"},
    {"MaxUnpool",           MaxUnpooled, "kernel_shape pads strides", 0b100},
    {"Col2Im",              ColumnsToImage, "dilations pads strides", 0b110},
};
// clang-format on

}  // namespace

Tensor Convolve(const Call& c, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (Checked(x).rank() < 3 || Checked(weight).rank() != x.rank()) Refuse("cannot convolve ", x, " with ", weight);
  const Geometry g(c, x.shape().From(2), weight.shape().From(2));
  std::vector<PadWidth> uneven;
  Dims even;
  for (int axis = 0; axis < g.rank(); ++axis) {
    even.push_back(std::min(g.before[axis], g.after[axis]));
    uneven.push_back({g.before[axis] - even.back(), g.after[axis] - even.back()});
  }
  return Conv(Pad(x, uneven), weight, bias, {g.strides, even, g.dilations, c.Int("group", 1)});
}

absl::Span<const Operator> WindowOperators() { return kWindowOperators; }

}  // namespace spool::internal::onnx
