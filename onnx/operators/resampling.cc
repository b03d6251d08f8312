// The operators that read a tensor between its entries.
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/resize.h>
#include <spool/ops/slice.h>

#include <algorithm>
#include <cmath>

namespace spool::internal::onnx {
namespace {

enum Filter : uint8_t { kNearest, kLinear, kCubic };
enum Coordinates : uint8_t { kHalfPixel, kSymmetric, kPytorch, kCorners, kAsymmetric, kCrop, kHalfForNearest };
enum Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp };

// One axis of a Resize.
struct Stretch {
  int64_t from;
  int64_t to;
  double scale;
  // The region of interest, as fractions.
  double start = 0;
  double end = 1;
};

class Resizer {
 public:
  explicit Resizer(const Call& c)
      : c_(c),
        old_(c.opset() < 11),
        filter_(static_cast<Filter>(c.Word("mode", {"nearest", "linear", "cubic"}))),
        coordinates_(old_ ? kAsymmetric
                          : static_cast<Coordinates>(
                                c.Word("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}))),
        rounding_(old_ ? kDown
                       : static_cast<Rounding>(
                             c.Word("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))) {}

  Tensor Run() const {
    const Tensor x = c_.x();
    const std::vector<Stretch> axes = Stretches(x.shape());
    if (IsPlain(axes, x.dtype())) {
      Shape sizes;
      for (size_t axis = 2; axis < axes.size(); ++axis) sizes.push_back(axes[axis].to);
      return Resize(x, sizes, {filter_ == kNearest ? ResizeMode::kNearest : ResizeMode::kLinear});
    }
    const bool rounds = filter_ != kNearest && !IsFloating(x.dtype());
    Tensor y = filter_ == kNearest ? x : Cast(x, rounds ? DType::kF64 : Widened(x.dtype()));
    Tensor outside = Scalar(false);
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Stretch& s = axes[axis];
      if (s.scale == 1 && s.from == s.to && s.start == 0 && s.end == 1) continue;
      const Tensor sources = Sources(s);
      y = Resampled(y, axis, s, sources);
      outside = outside || AlongAxis(sources < 0 || sources > s.from - 1, axis, x.rank());
    }
    if (coordinates_ == kCrop) y = Where(outside, c_.Float("extrapolation_value", 0), y);
    return Cast(rounds ? Clip(Round(y), MinInteger(x.dtype()), MaxInteger(x.dtype())) : y, x.dtype());
  }

 private:
  bool Given(int i) const { return c_.Has(i) && c_.x(i).size() > 0; }

  std::vector<Stretch> Stretches(const Shape& shape) const {
    const Axes axes = c_.Has("axes") ? AxesOf(c_.List<int64_t>("axes"), shape.size()) : Axes::Iota(shape.size());
    const bool sized = Given(3);
    std::vector<double> given = c_.Has("scales") ? c_.List<double>("scales") : c_.ReadNumbers(old_ ? 1 : sized ? 3 : 2);
    const std::vector<double> region =
        coordinates_ == kCrop ? c_.ReadNumbers(1) : std::vector<double>(2 * given.size());
    if (std::ssize(given) != axes.size() || region.size() != 2 * given.size())
      Refuse("its scales, sizes or region do not fit the axes ", axes);
    std::vector<double> scales = given;
    for (int i = 0; sized && i < axes.size(); ++i) scales[i] /= static_cast<double>(shape[axes[i]]);
    const int policy =
        sized && !axes.empty() ? c_.Word("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}) : 0;
    if (policy > 0) std::ranges::fill(scales, policy == 1 ? std::ranges::min(scales) : std::ranges::max(scales));

    std::vector<Stretch> stretches;
    for (const int64_t size : shape) stretches.push_back({size, size, 1});
    for (int i = 0; i < axes.size(); ++i) {
      Stretch& s = stretches[axes[i]];
      const double exact = scales[i] * static_cast<double>(s.from);
      // A scale is f32, and so is its product with the size.
      const double to = policy > 0 ? std::floor(exact + 0.5) : sized ? given[i] : std::floor(static_cast<float>(exact));
      if (s.from == 0 && to == 0) continue;
      if (!(scales[i] > 0 && to <= INT32_MAX) || s.from == 0)
        Refuse("cannot scale ", s.from, " entries by ", scales[i]);
      s = {s.from, static_cast<int64_t>(to), scales[i]};
      if (coordinates_ == kCrop) std::tie(s.start, s.end) = std::pair(region[i], region[i + axes.size()]);
    }
    return stretches;
  }

  // Whether Spool's own Resize gives the same.
  bool IsPlain(const std::vector<Stretch>& axes, DType dtype) const {
    const bool nearest = filter_ == kNearest && coordinates_ == kAsymmetric && rounding_ == kDown;
    const bool linear = filter_ == kLinear && coordinates_ <= kPytorch && !c_.Flag("antialias") && IsFloating(dtype);
    const auto is_exact = [](const Stretch& s) {
      return s.to > 1 && s.scale * static_cast<double>(s.from) == static_cast<double>(s.to);
    };
    return (nearest || linear) && axes.size() > 2 && axes.size() <= 5 && axes[0].scale == 1 && axes[1].scale == 1 &&
           std::all_of(axes.begin() + 2, axes.end(), is_exact);
  }

  // Where each result lies among the input's entries.
  Tensor Sources(const Stretch& s) const {
    const Tensor at = Arange(s.to, DType::kF64);
    const auto last = static_cast<double>(s.from - 1);
    const double width = s.scale * static_cast<double>(s.from);
    switch (coordinates_) {
      case kSymmetric: return (last + 1) / 2 * (1 - static_cast<double>(s.to) / width) + (at + 0.5) / s.scale - 0.5;
      case kCorners: return s.to == 1 ? at : at * last / (s.to - 1);
      case kAsymmetric: return at / s.scale;
      case kCrop: return s.start * last + (s.end - s.start) * last * (s.to == 1 ? at + 0.5 : at / (s.to - 1));
      case kHalfForNearest: return (at + 0.5) / s.scale;
      default: return coordinates_ == kPytorch && s.to == 1 ? at : (at + 0.5) / s.scale - 0.5;
    }
  }

  Tensor Resampled(const Tensor& x, int axis, const Stretch& s, const Tensor& sources) const {
    const auto entries = [&](const Tensor& at) { return Take(x, Cast(Clip(at, 0, s.from - 1), DType::kI64), axis); };
    if (filter_ == kNearest) {
      const Tensor rounded[] = {Ceil(sources - 0.5), Floor(sources + 0.5), Floor(sources), Ceil(sources)};
      return entries(rounded[rounding_]);
    }
    const double narrowing = c_.Flag("antialias") && s.to > 0 ? std::min(s.scale, 1.0) : 1;
    const auto radius = static_cast<int64_t>(std::ceil((filter_ == kLinear ? 1 : 2) / narrowing));
    const Tensor taps = Unsqueeze(Floor(sources), 1) + Arange(1 - radius, radius + 1);
    const Tensor distances = Abs(taps - Unsqueeze(sources, 1)) * narrowing;
    Tensor weights =
        filter_ == kLinear ? Maximum(1 - distances, 0) : CubicWeight(distances, c_.Float("cubic_coeff_a", -0.75));
    if (c_.Flag("exclude_outside")) weights = Where(taps >= 0 && taps < s.from, weights, 0);
    weights = Cast(DivNoNan(weights, Sum(weights, 1, kKeep)), x.dtype());
    return Sum(entries(taps) * AlongAxis(weights, axis, x.rank() + 1), axis + 1);
  }

  const Call& c_;
  // Upsample, and the first Resize, have only scales.
  bool old_;
  Filter filter_;
  Coordinates coordinates_;
  Rounding rounding_;
};

Values GridSampled(const Call& c) {
  using enum GridSampleMode;
  constexpr GridSampleMode kModes[] = {kLinear, kLinear, kNearest, kCubic, kCubic};
  return GridSample(
      c.x(), Cast(c.x(1), c.x().dtype()),
      {kModes[c.Word("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
       static_cast<GridPadding>(c.Word("padding_mode", {"zeros", "border", "reflection"})), c.Flag("align_corners")});
}

Values AffineGrid(const Call& c) {
  const Tensor theta = c.x(0, 3, 3);
  const Shape size = c.ReadIntegers(1);
  if (size.size() != theta.dim(1) + 2) Refuse(theta, " does not fit the size ", size);
  const Shape spatial = size.From(2);
  TensorList coordinates;
  for (int axis = spatial.size() - 1; axis >= 0; --axis) {
    const int64_t count = Bounded("a size", spatial[axis]);
    const Tensor steps = 2 * Arange(count, DType::kF64);
    const Tensor at = (c.Flag("align_corners") ? steps / std::max<int64_t>(count - 1, 1) : (steps + 1) / count) - 1;
    coordinates.push_back(BroadcastTo(AlongAxis(at, axis, spatial.size()), spatial));
  }
  coordinates.push_back(Ones(spatial, DType::kF64));
  const Tensor points = Cast(Reshape(Stack(coordinates, -1), {-1, spatial.size() + 1}), theta.dtype());
  return Reshape(MatMul(points, Transpose(theta)), Shape(theta.dim(0)).Then(spatial).Then(spatial.size()));
}

// clang-format off
constexpr Operator kResamplingOperators[] = {
    {"Resize",     SPOOL_RUN(Resizer(c).Run()), "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                                                "extrapolation_value keep_aspect_ratio_policy mode nearest_mode", 0b1110},
    {"Upsample",   SPOOL_RUN(Resizer(c).Run()), "mode scales", 0b10, 7},
    {"GridSample", GridSampled, "align_corners mode padding_mode"},
    {"AffineGrid", AffineGrid, "align_corners", 0b10},
};
// clang-format on

}  // namespace

absl::Span<const Operator> ResamplingOperators() { return kResamplingOperators; }

}  // namespace spool::internal::onnx
