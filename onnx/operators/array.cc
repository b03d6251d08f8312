// The operators that make tensors, and those that change their layout.
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/slice.h>

#include <algorithm>
#include <cmath>

namespace spool::internal::onnx {
namespace {

Values Literal(const Call& c) {
  if (c.Has("value_int")) return Scalar(c.Int("value_int"));
  if (c.Has("value_ints")) return Constant(c.List<int64_t>("value_ints"));
  if (c.Has("value_float")) return Scalar(static_cast<float>(c.Float("value_float")));
  if (c.Has("value_floats")) return Cast(Constant(c.List<double>("value_floats")), DType::kF32);
  return c.TensorAttribute("value");
}

Values ShapeOfInput(const Call& c) {
  const Shape shape = c.x().shape();
  const auto bound = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + shape.size() : at, 0, shape.size()); };
  const int64_t start = bound(c.Int("start", 0));
  return Constant(Integers(shape.begin() + start, shape.begin() + std::max(start, bound(c.Int("end", kMaxRank)))));
}

// Only the dtype of the second input matters, so the first stays known if it is.
Values CastLike(const Call& c) {
  std::optional<HostScope> host;
  if (c.value(0).known) host.emplace();
  return {{Cast(c.value(0).tensor, c.x(1).dtype()), c.value(0).known}};
}

Values Filled(const Call& c) {
  return BroadcastTo(c.Has("value") ? Reshape(c.TensorAttribute("value"), {}) : Scalar(0.0F), c.ReadIntegers(0));
}

Values Counted(const Call& c) {
  const DType dtype = c.x().dtype();
  if (IsInteger(dtype)) return Arange(c.ReadInteger(0), c.ReadInteger(1), c.ReadInteger(2), dtype);
  const double count = std::ceil((c.ReadNumber(1) - c.ReadNumber(0)) / c.ReadNumber(2));
  if (!(count < 0x1p56)) Refuse("has no end");
  return Cast(c.ReadNumber(0) + Arange(static_cast<int64_t>(std::max(count, 0.0)), DType::kF64) * c.ReadNumber(2),
              dtype);
}

Values EyeLike(const Call& c) {
  const Tensor x = c.x(0, 2, 2);
  return Cast(Arange(x.dim(1)) - Unsqueeze(Arange(x.dim(0)), 1) == c.Int("k", 0), c.Type("dtype", x.dtype()));
}

Values Reshaped(const Call& c) {
  Shape shape = c.ReadIntegers(1);
  for (int axis = 0; axis < shape.size() && !c.Flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = c.x().dim(axis);
  }
  return Reshape(c.x(), shape);
}

Values Flattened(const Call& c) {
  const Shape shape = c.x().shape();
  const int axis = c.Int("axis", 1) == shape.size() ? shape.size() : AxisOf(c.Int("axis", 1), shape.size());
  return Reshape(c.x(), {shape.First(axis).Product(), shape.From(axis).Product()});
}

Values Squeezed(const Call& c) {
  const Tensor x = c.x();
  const Axes axes = AxesOf(c.ListOrInput("axes", 1), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.Contains(axis) && x.dim(axis) != 1) Refuse("axis ", axis, " of ", x, " is not of size 1");
    if (axes.empty() ? x.dim(axis) != 1 : !axes.Contains(axis)) shape.push_back(x.dim(axis));
  }
  return Reshape(x, shape);
}

Values Unsqueezed(const Call& c) {
  const Tensor x = c.x();
  const Integers given = c.ListOrInput("axes", 1);
  const int rank = x.rank() + Axes(given).size();
  const Axes axes = AxesOf(given, rank);
  Shape shape;
  for (int axis = 0, kept = 0; axis < rank; ++axis) shape.push_back(axes.Contains(axis) ? 1 : x.dim(kept++));
  return Reshape(x, shape);
}

Values Permuted(const Call& c) {
  Axes reversed = Axes::Iota(c.x().rank());
  std::ranges::reverse(reversed);
  return Permute(c.x(), c.Has("perm") ? c.List<int64_t>("perm") : reversed);
}

Values Expanded(const Call& c) {
  Shape shape = c.ReadIntegers(1);
  Require(CheckShape(shape));
  if (!BroadcastWith(shape, c.x().shape())) Refuse("cannot broadcast ", c.x(), " with ", Shape(c.ReadIntegers(1)));
  return BroadcastTo(c.x(), shape);
}

Values Parted(const Call& c) {
  const int axis = AxisOf(c.Int("axis", 0), c.x().rank());
  Integers sizes = c.ListOrInput("split", 1);
  if (sizes.empty()) {
    const int64_t whole = c.x().dim(axis);
    const int64_t each = (whole + c.num_outputs() - 1) / Bounded("the number of outputs", c.num_outputs());
    for (int64_t i = 0; i < c.num_outputs(); ++i) sizes.push_back(std::clamp<int64_t>(whole - i * each, 0, each));
  }
  return Values(Split(c.x(), sizes, axis));
}

// The given axes, or else the first `count`.
Axes AxesOrFirst(const Integers& given, size_t count, int rank) {
  const Axes axes =
      given.empty() ? Axes::Iota(rank).First(static_cast<int>(std::min<size_t>(count, rank))) : AxesOf(given, rank);
  if (std::cmp_not_equal(axes.size(), count)) Refuse("got ", count, " entries for the axes ", axes);
  return axes;
}

Values Sliced(const Call& c) {
  Tensor x = c.x();
  const Integers starts = c.ListOrInput("starts", 1);
  const Integers ends = c.ListOrInput("ends", 2);
  const Integers steps = c.Has(4) ? c.ReadIntegers(4) : Integers(starts.size(), 1);
  const Axes axes = AxesOrFirst(c.ListOrInput("axes", 3), starts.size(), x.rank());
  if (ends.size() != starts.size() || steps.size() != starts.size())
    Refuse("its starts, ends and steps differ in number");
  for (int i = 0; i < axes.size(); ++i) {
    const int64_t size = x.dim(axes[i]);
    if (steps[i] >= 0) {
      x = Slice(x, axes[i], starts[i], ends[i], steps[i]);
    } else if (size > 0) {
      const int64_t first = std::clamp<int64_t>(starts[i] < 0 ? starts[i] + size : starts[i], 0, size - 1);
      const int64_t end = std::clamp<int64_t>(ends[i] < 0 ? ends[i] + size : ends[i], -1, size - 1);
      x = Slice(Flip(Slice(x, axes[i], end + 1, first + 1), axes[i]), axes[i], 0, INT64_MAX,
                -std::max(steps[i], -size));
    }
  }
  return x;
}

// Unlike Pad, this goes round the axis any number of times.
Tensor Repeating(const Tensor& x, int64_t axis, PadWidth width, PadMode mode) {
  const int64_t size = Bounded("the size of a padded axis", x.dim(axis));
  const Tensor position = Arange(-width.before, size + width.after);
  if (mode == PadMode::kCircular || size == 1) return Take(x, Remainder(position, size), axis);
  return Take(x, size - 1 - Abs(Remainder(position, 2 * size - 2) - (size - 1)), axis);
}

Values Padded(const Call& c) {
  Tensor x = c.x();
  const Integers pads = c.ListOrInput("pads", 1);
  const Axes axes = c.Has(3) ? AxesOf(c.ReadIntegers(3), x.rank()) : Axes::Iota(x.rank());
  if (std::ssize(pads) != 2 * int64_t{axes.size()}) Refuse("got ", pads.size(), " pads for the axes ", axes);
  const auto mode = static_cast<PadMode>(c.Word("mode", {"constant", "reflect", "edge", "wrap"}));
  std::vector<PadWidth> widths(x.rank());
  for (int i = 0; i < axes.size(); ++i) {
    const PadWidth width{Bounded("a pad", pads[i], INT32_MIN), Bounded("a pad", pads[i + axes.size()], INT32_MIN)};
    const int64_t widest = std::max(width.before, width.after);
    if ((mode == PadMode::kReflect || mode == PadMode::kCircular) && widest > 0 && widest >= x.dim(axes[i])) {
      x = Repeating(x, axes[i], width, mode);
    } else if (mode == PadMode::kConstant && std::min(width.before, width.after) < -x.dim(axes[i])) {
      // All of the input is cut off.
      widths[axes[i]] = {-x.dim(axes[i]), x.dim(axes[i]) + width.before + width.after};
    } else {
      widths[axes[i]] = width;
    }
  }
  if (mode != PadMode::kConstant) return Pad(x, widths, {mode});
  if (!c.Has(2)) return Pad(x, widths, {.value = c.Float("value", 0)});
  if (c.value(2).known)
    return Pad(x, widths, {.value = IsFloating(x.dtype()) ? Number(c.ReadNumber(2)) : Number(c.ReadInteger(2))});
  return Where(Pad(Ones(x.shape(), DType::kBool), widths), Pad(x, widths), Reshape(c.x(2), {}));
}

Values CenterCropPad(const Call& c) {
  const Tensor x = c.x();
  const Integers sizes = c.ReadIntegers(1);
  const Axes axes = AxesOrFirst(c.List<int64_t>("axes"), sizes.size(), x.rank());
  std::vector<PadWidth> widths(x.rank());
  for (int i = 0; i < axes.size(); ++i) {
    const int64_t added = Bounded("a size", sizes[i], 0) - x.dim(axes[i]);
    widths[axes[i]] = {added / 2, added - added / 2};
  }
  return Pad(x, widths);
}

Values DepthToSpace(const Call& c) {
  const Tensor x = c.x(0, 4, 4);
  const int64_t side = Bounded("blocksize", c.Int("blocksize"));
  const int64_t depth = x.dim(1) / side / side;
  const Tensor blocks =
      c.Word("mode", {"DCR", "CRD"}) == 0
          ? Permute(Reshape(x, {x.dim(0), side, side, depth, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 5, 2})
          : Permute(Reshape(x, {x.dim(0), depth, side, side, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3});
  return Reshape(blocks, {x.dim(0), depth, x.dim(2) * side, x.dim(3) * side});
}

Values SpaceToDepth(const Call& c) {
  const Tensor x = c.x(0, 4, 4);
  const int64_t side = Bounded("blocksize", c.Int("blocksize"));
  const Tensor blocks = Reshape(x, {x.dim(0), x.dim(1), x.dim(2) / side, side, x.dim(3) / side, side});
  const Axes order = c.Word("mode", {"DCR", "CRD"}) == 0 ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  return Reshape(Permute(blocks, order), {x.dim(0), x.dim(1) * side * side, x.dim(2) / side, x.dim(3) / side});
}

// clang-format off
constexpr Operator kArrayOperators[] = {
    {"Constant",        Literal, "value value_int value_ints value_float value_floats"},
    {"Shape",           ShapeOfInput, "start end", 0, 1, Operator::kOfShapes},
    {"Size",            SPOOL_RUN(Scalar(c.x().size())), "", 0, 1, Operator::kOfShapes},
    {"EyeLike",         EyeLike, "dtype k", 0, 1, Operator::kOfShapes},
    {"CastLike",        CastLike, "saturate round_mode", 0, 1, Operator::kHandsOn},
    {"Identity",        SPOOL_RUN({c.value(0)})},
    {"ConstantOfShape", Filled, "value", 0b1},
    {"Range",           Counted, "stash_type", 0b111},
    {"Reshape",         Reshaped, "allowzero", 0b10},
    {"Flatten",         Flattened, "axis"},
    {"Squeeze",         Squeezed, "axes", 0b10},
    {"Unsqueeze",       Unsqueezed, "axes", 0b10},
    {"Transpose",       Permuted, "perm"},
    {"Expand",          Expanded, "", 0b10},
    {"Tile",            SPOOL_RUN(Tile(c.x(), c.ReadIntegers(1))), "", 0b10, 6},
    {"Concat",          SPOOL_RUN(Concat(c.All(), c.Int("axis"))), "axis"},
    {"Split",           Parted, "axis split num_outputs", 0b10},
    {"Slice",           Sliced, "starts ends axes", 0b11110},
    {"Pad",             Padded, "mode pads value", 0b1010},
    {"CenterCropPad",   CenterCropPad, "axes", 0b10},
    {"Trilu",           SPOOL_RUN((c.Flag("upper", true) ? Triu : Tril)(c.x(), c.Has(1) ? c.ReadInteger(1) : 0)), "upper", 0b10},
    {"DepthToSpace",    DepthToSpace, "blocksize mode"},
    {"SpaceToDepth",    SpaceToDepth, "blocksize mode"},
};
// clang-format on

}  // namespace

absl::Span<const Operator> ArrayOperators() { return kArrayOperators; }

}  // namespace spool::internal::onnx
