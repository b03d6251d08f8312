#include <spool/base/message.h>
#include <spool/nn/optimizers/line_search.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {
namespace {

constexpr double kSufficientDecrease = 1e-4;
constexpr double kCurvature = 0.9;
constexpr int kMaxTrials = 25;

// Where, from `least` to `most`, the cubic through two points is lowest. The middle, if it has no minimum.
double CubicMinimum(const LinePoint& a, const LinePoint& b, double least, double most) {
  if (a.step > b.step) return CubicMinimum(b, a, least, most);
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step);
  const double root = std::sqrt(bend * bend - a.slope * b.slope);
  const double lowest = b.step - (b.step - a.step) * ((b.slope + root - bend) / (b.slope - a.slope + 2 * root));
  return std::isnan(lowest) ? (least + most) / 2 : std::clamp(lowest, least, most);
}

class LineSearch {
 public:
  LineSearch(const LinePoint& start, absl::FunctionRef<absl::StatusOr<LinePoint>(double)> evaluate)
      : start_(start), evaluate_(evaluate) {}

  // Lengthens the step until a good point must lie behind it.
  absl::StatusOr<LinePoint> Run(double step, double resolution) {
    for (LinePoint earlier = start_;; ++trials_) {
      absl::StatusOr<LinePoint> point = evaluate_(step);
      SPOOL_RETURN_IF_ERROR(point.status());
      const bool overshot = !Decreases(*point) || (trials_ > 1 && point->loss >= earlier.loss);
      if (!overshot && (Flattens(*point) || trials_ == kMaxTrials)) return point;
      if (overshot || point->slope >= 0) return Narrow(earlier, *point, resolution);
      step = CubicMinimum(earlier, *point, step + 0.01 * (step - earlier.step), 10 * step);
      earlier = *std::move(point);
    }
  }

 private:
  bool Decreases(const LinePoint& point) const {
    return std::isfinite(point.loss) && std::isfinite(point.slope) &&
           point.loss <= start_.loss + kSufficientDecrease * point.step * start_.slope;
  }
  bool Flattens(const LinePoint& point) const { return std::abs(point.slope) <= -kCurvature * start_.slope; }

  static void PutBestFirst(LinePoint& best, LinePoint& other) {
    if (other.loss < best.loss && std::isfinite(other.loss) && std::isfinite(other.slope)) std::swap(best, other);
  }

  absl::StatusOr<LinePoint> Narrow(LinePoint best, LinePoint other, double resolution) {
    PutBestFirst(best, other);
    for (bool crowded = false; trials_ < kMaxTrials && std::abs(best.step - other.step) >= resolution; ++trials_) {
      const auto [least, most] = std::minmax({best.step, other.step});
      double step = CubicMinimum(best, other, least, most);
      // A trial near an end narrows little, so the next one is kept away from both.
      const double margin = 0.1 * (most - least);
      const bool near_an_end = std::min(most - step, step - least) < margin;
      const bool kept_away = near_an_end && (crowded || step == least || step == most);
      if (kept_away) step = std::clamp(step, least + margin, most - margin);
      crowded = near_an_end && !kept_away;

      absl::StatusOr<LinePoint> point = evaluate_(step);
      SPOOL_RETURN_IF_ERROR(point.status());
      if (!Decreases(*point) || point->loss >= best.loss) {
        other = *std::move(point);
        PutBestFirst(best, other);
        continue;
      }
      if (Flattens(*point)) return point;
      if (point->slope * (other.step - best.step) >= 0) other = best;
      best = *std::move(point);
    }
    return best;
  }

  const LinePoint& start_;
  absl::FunctionRef<absl::StatusOr<LinePoint>(double)> evaluate_;
  int trials_ = 0;
};

}  // namespace

absl::StatusOr<LinePoint> SearchLine(const LinePoint& start, double first_step, double resolution,
                                     absl::FunctionRef<absl::StatusOr<LinePoint>(double)> evaluate) {
  return LineSearch(start, evaluate).Run(first_step, resolution);
}

}  // namespace spool::internal
