#include <spool/backends/cpu/linalg/secular.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace spool::internal {
namespace {

// A root is found as its offset from the nearer pole, so that its distance from each has all its digits.
class SecularEquation {
 public:
  struct Root {
    int64_t origin;
    double offset;
  };

  SecularEquation(const Workspace& work, bool squares, const Doubles& values, const Doubles& z)
      : kernels_(work.kernels()), squares_(squares), values_(values), count_(std::ssize(values)), weights_(z) {
    for (double& weight : weights_) weight *= weight;
  }

  void PolesFrom(int64_t origin, double* poles) const {
    const double* const values = values_.data();
    const double at = values[origin];
    for (int64_t j = 0, count = count_; j < count; ++j) poles[j] = (values[j] - at) * (squares_ ? values[j] + at : 1);
  }

  // These two leave the poles, from the origin, in `poles`.
  // Each step takes the root of a model with only the two nearest poles, which has the value and the slope of the sum.
  Root InnerRoot(int64_t i, double* poles) const {
    PolesFrom(i, poles);
    const double half = poles[i + 1] / 2;
    Sums sums = At(poles, i + 1, half);
    const bool from_below = sums.value() >= 0;
    if (!from_below) PolesFrom(i + 1, poles);
    double x = from_below ? half : -half;
    double low = std::min(x, 0.0);
    double high = std::max(x, 0.0);
    bool own_weight = true;
    for (int step = 0; step < kMostSteps && !sums.IsZero(x); ++step) {
      const double distances[] = {poles[i] - x, poles[i + 1] - x};
      double weights[] = {weights_[i], weights_[i + 1]};
      if (step > 0) {
        double slopes[] = {sums.below.slope, sums.above.slope};
        const int near = from_below ? 0 : 1;
        if (own_weight) {
          const double own = weights[near] / (x * x);
          slopes[1 - near] += std::max(slopes[near] - own, 0.0);
          slopes[near] = own;
        }
        for (int side = 0; side < 2; ++side) weights[side] = slopes[side] * distances[side] * distances[side];
      }
      const double c = sums.value() - weights[0] / distances[0] - weights[1] / distances[1];
      const double a = c * (poles[i] + poles[i + 1]) + weights[0] + weights[1];
      const double b = weights[0] * poles[i + 1] + weights[1] * poles[i];
      const double root = std::sqrt(std::abs(a * a - 4 * b * c));
      double next = a > 0 ? 2 * b / (a + root) : (a - root) / (2 * c);
      if (std::abs(next - x) <= kEpsilon * std::abs(x)) break;
      if (!(next > low && next < high)) next = (low + high) / 2;

      const double before = sums.value();
      x = next;
      sums = At(poles, i + 1, x);
      (sums.value() > 0 ? high : low) = x;
      // The nearest pole either keeps its own weight, or stands for all on its side. One of the two converges fast.
      if (step > 0 && sums.value() / before > 0.1) own_weight = !own_weight;
    }
    return {from_below ? i : i + 1, x};
  }

  // The sum is convex in 1 / x, so Newton's method in that comes down to the root from above.
  Root LastRoot(double* poles) const {
    PolesFrom(count_ - 1, poles);
    double x = std::accumulate(weights_.begin(), weights_.end(), 0.0);
    for (int step = 0; step < kMostSteps; ++step) {
      const Sums sums = At(poles, count_, x);
      if (sums.value() < 0 || sums.IsZero(x)) break;
      x *= sums.below.slope * x / (sums.value() + sums.below.slope * x);
    }
    return {count_ - 1, x};
  }

 private:
  static constexpr int kMostSteps = 400;

  struct Sums {
    double value() const { return 1 + below.value + above.value; }
    // To rounding.
    bool IsZero(double x) const {
      return std::abs(value()) <=
             kEpsilon * (1 + 2 * (above.value - below.value) + std::abs(x) * (below.slope + above.slope));
    }

    PoleSum below;
    PoleSum above;
  };

  Sums At(const double* poles, int64_t below, double x) const {
    return {kernels_.sum_poles(poles, weights_.data(), below, x),
            kernels_.sum_poles(poles + below, weights_.data() + below, count_ - below, x)};
  }

  const LinalgKernels& kernels_;
  bool squares_;
  const Doubles& values_;
  int64_t count_;
  Doubles weights_;
};

}  // namespace

Matrix SolveSecular(const Workspace& work, bool squares, Doubles& values, Doubles& z) {
  const int64_t count = std::ssize(values);
  const SecularEquation equation(work, squares, values, z);
  Matrix differences = work.Allocate(count, count);
  Doubles roots(count);
  for (int64_t i = 0; i < count; ++i) {
    double* const row = differences[i];
    const auto [origin, offset] = i + 1 < count ? equation.InnerRoot(i, row) : equation.LastRoot(row);
    roots[i] = squares ? std::sqrt(values[origin] * values[origin] + offset) : values[origin] + offset;
    for (int64_t j = 0; j < count; ++j) row[j] -= offset;
  }

  // By Loewner's theorem. Each factor pairs a root with a pole beside it, and so is moderate.
  Doubles products(count, 1.0);
  Doubles gaps(count);
  for (int64_t i = 0; i < count; ++i) {
    equation.PolesFrom(i, gaps.data());
    gaps[i] = -1;
    const double* const row = differences[i];
    for (int64_t j = 0; j < count; ++j) products[j] *= row[j] / gaps[j];
  }
  for (int64_t j = 0; j < count; ++j) z[j] = std::copysign(std::sqrt(std::abs(products[j])), z[j]);
  values = std::move(roots);
  return differences;
}

}  // namespace spool::internal
