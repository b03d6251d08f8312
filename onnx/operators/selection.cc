// The operators whose shapes depend on the values of their inputs. They choose on the host, so no trace can hold them.
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/ops/sort.h>

#include <algorithm>
#include <numeric>

namespace spool::internal::onnx {
namespace {

Tensor PlacesOfNonZeros(const std::vector<double>& values) {
  Integers places;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != 0) places.push_back(i);
  }
  return Constant(places);
}

Values NonZero(const Call& c) {
  const Shape shape = c.x().shape();
  const Tensor places = PlacesOfNonZeros(c.ReadNumbers(0));
  TensorList rows = {Zeros({0, places.size()}, DType::kI64)};
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = std::max<int64_t>(shape.From(axis + 1).Product(), 1);
    rows.push_back(Unsqueeze(Remainder(FloorDiv(places, stride), std::max<int64_t>(shape[axis], 1)), 0));
  }
  return Concat(rows);
}

Values Compress(const Call& c) {
  return Take(c.Has("axis") ? c.x() : Flatten(c.x()), PlacesOfNonZeros(c.ReadNumbers(1)), c.Int("axis", 0));
}

Values Unique(const Call& c) {
  const Tensor x = c.Has("axis") ? c.x() : Flatten(c.x());
  const int axis = AxisOf(c.Int("axis", 0), x.rank());
  const int64_t count = x.dim(axis);
  const Tensor rows = Reshape(MoveAxis(x, axis, 0), {count, x.shape().Without(axis).Product()});
  // Stable sorts from the last column to the first leave the rows in order.
  Tensor order = Arange(count);
  for (int64_t column = rows.dim(1); count > 0 && column-- > 0;)
    order = Take(order, ArgSort(Take(Select(rows, 1, column), order)));
  const Tensor sorted = Take(rows, order);
  const Tensor later = Slice(sorted, 0, 1, INT64_MAX);
  const Tensor earlier = Slice(sorted, 0, 0, -1);
  const Tensor changes = Any(later != earlier && !(IsNan(later) && IsNan(earlier)), 1);
  const Integers differs = Required(changes.ToVector<int64_t>());
  const Integers places = Required(order.ToVector<int64_t>());

  Integers firsts;
  Integers counts;
  Integers groups(count);
  for (int64_t i = 0; i < count; ++i) {
    if (i == 0 || differs[i - 1] != 0) {
      firsts.push_back(places[i]);
      counts.push_back(0);
    }
    ++counts.back();
    groups[places[i]] = std::ssize(firsts) - 1;
  }
  const Tensor listed = c.Flag("sorted", true) ? Arange(std::ssize(firsts)) : ArgSort(Constant(firsts));
  const Tensor chosen = Take(Constant(firsts), listed);
  return {Take(x, chosen, axis), chosen, Take(ArgSort(listed), Constant(groups)), Take(Constant(counts), listed)};
}

// The intersection of two boxes over their union, in f32, as the thresholds are.
float Overlap(const double* a, const double* b, bool centred) {
  float common = 1;
  float areas[] = {1, 1};
  for (int axis = 0; axis < 2; ++axis) {
    const auto ends = [&](const double* box) -> std::pair<float, float> {
      if (centred) return {box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2};
      return std::minmax(box[axis], box[axis + 2]);
    };
    common *= std::max(std::min(ends(a).second, ends(b).second) - std::max(ends(a).first, ends(b).first), 0.0F);
    areas[0] *= ends(a).second - ends(a).first;
    areas[1] *= ends(b).second - ends(b).first;
  }
  return common > 0 ? common / (areas[0] + areas[1] - common) : 0;
}

Values NonMaxSuppression(const Call& c) {
  const Shape shape = c.x(1, 3, 3).shape();
  if (c.x().shape() != Shape({shape[0], shape[2], 4})) Refuse("the boxes ", c.x(), " do not fit the scores ", c.x(1));
  const std::vector<double> boxes = c.ReadNumbers(0);
  const std::vector<double> scores = c.ReadNumbers(1);
  const int64_t most = c.Has(2) ? c.ReadInteger(2) : 0;
  const double most_overlap = c.Has(3) ? c.ReadNumber(3) : 0;
  const double least_score = c.Has(4) ? c.ReadNumber(4) : -HUGE_VAL;
  const bool centred = c.Flag("center_point_box");
  Integers selected;
  for (int64_t line = 0; !scores.empty() && line < shape[0] * shape[1]; ++line) {
    const double* const score = &scores[line * shape[2]];
    const double* const box = &boxes[line / shape[1] * shape[2] * 4];
    Integers candidates(shape[2]);
    std::iota(candidates.begin(), candidates.end(), 0);
    std::erase_if(candidates, [&](int64_t i) { return !(score[i] > least_score); });
    std::ranges::stable_sort(candidates, std::greater(), [&](int64_t i) { return score[i]; });
    Integers kept;
    for (const int64_t i : candidates) {
      const auto hides = [&](int64_t j) { return Overlap(box + 4 * i, box + 4 * j, centred) > most_overlap; };
      if (std::ssize(kept) >= most || std::ranges::any_of(kept, hides)) continue;
      kept.push_back(i);
      selected.insert(selected.end(), {line / shape[1], line % shape[1], i});
    }
  }
  return Constant(selected, {std::ssize(selected) / 3, 3});
}

// clang-format off
constexpr Operator kSelectionOperators[] = {
    {"NonZero",           NonZero},
    {"Compress",          Compress, "axis"},
    {"Unique",            Unique, "axis sorted"},
    {"NonMaxSuppression", NonMaxSuppression, "center_point_box", 0b11100},
};
// clang-format on

}  // namespace

absl::Span<const Operator> SelectionOperators() { return kSelectionOperators; }

}  // namespace spool::internal::onnx
