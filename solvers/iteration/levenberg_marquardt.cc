// The unknowns are scaled by the norms of their columns, as Marquardt has it, and the damping follows Nielsen's rule.
// Transtrum and Sethna's geodesic acceleration bends each step along the valley that it is in.
#include <spool/graph/control_flow.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/statistics.h>
#include <spool/solvers/iteration/implicit.h>
#include <spool/solvers/iteration/levenberg_marquardt.h>

#include <cmath>

namespace spool::internal {
namespace {

// The residuals' linear model at a point.
struct LinearModel {
  Tensor x;
  Tensor residuals;
  Tensor jacobian;
  // Of the residuals, and of the columns.
  Tensor norm;
  Tensor column_norms;

  auto Fields() { return std::tie(x, residuals, jacobian, norm, column_norms); }
};

struct MarquardtState {
  LinearModel at;
  // The greatest column norms lately.
  Tensor scales;
  // It is not finite once there is no hope.
  Tensor damping;
  // What the damping is multiplied by if the next step is rejected.
  Tensor growth;
  // The latest point that was tried and is outside the function's domain, or NaN.
  Tensor outside;
  Tensor iterations;
  Tensor ended;

  auto Fields() { return std::tie(at, scales, damping, growth, outside, iterations, ended); }
};

class MarquardtIteration {
 public:
  MarquardtIteration(const ClosedFunction& f, const JacobianForm& form, const Tensor& start, const Box& box,
                     double tolerance)
      : f_(f),
        form_(form),
        box_(box),
        start_(Clipped(start)),
        tolerance_(tolerance),
        epsilon_(EpsilonOf(start.dtype())) {}

  MarquardtState First() const {
    const LinearModel at = ModelAt(start_);
    return {at,
            at.column_norms,
            Where(IsUsable(at), FullLike(at.norm, 1e-4), NAN),
            FullLike(at.norm, 2),
            FullLike(start_, NAN),
            Scalar<int64_t>(0),
            at.norm == 0};
  }

  MarquardtState operator()(const MarquardtState& s) const {
    const LinearModel& at = s.at;
    const Tensor units = UnitsOf(s);
    const auto solve = form_.DampedSolver(form_.ScaleColumns(at.jacobian, units), s.damping);
    const Tensor free_step = -units * solve(at.residuals);
    const Tensor step = box_.lower.defined() ? Clipped(at.x + free_step) - at.x : free_step;
    const Tensor change = form_.Times(at.jacobian, step);
    // This and the gain are fractions of the cost, which itself may be out of range.
    const Tensor predicted = -Sum((change / at.norm) * ((2 * at.residuals + change) / at.norm));
    Tensor x = at.x + step;
    if (form_.keeps_factors()) x += Bend(s, step, change, [&](const Tensor& r) { return -units * solve(r); });
    const LinearModel trial = ModelAt(Clipped(x), at.norm);
    const Tensor gain = (1 - Square(trial.norm / at.norm)) / predicted;

    // A step to where an unknown has all but lost its effect may lower the cost, but there is no way back from it.
    const Tensor keeps_effect = All(trial.column_norms >= kLeastEffect * at.column_norms);
    const Tensor usable = IsUsable(trial);
    // The last step's gain is lost in the rounding of the cost, though the step still brings the unknowns digits.
    const Tensor is_last = Abs(predicted) <= epsilon_;
    const Tensor gains = gain > 1e-4 || (is_last && trial.norm <= at.norm * (1 + 4 * epsilon_));
    const Tensor accepted = usable && predicted > 0 && gains && (keeps_effect || IsLinear(gain));
    const Tensor stalled = IsNegligible(free_step, at.x, start_, tolerance_) || is_last;
    const auto chosen = [&](Tensor LinearModel::*part) { return Where(accepted, trial.*part, at.*part); };
    const Tensor shrink = Maximum(1 - (2 * gain - 1) * Square(2 * gain - 1), 1.0 / 3);
    return {{chosen(&LinearModel::x), chosen(&LinearModel::residuals), chosen(&LinearModel::jacobian),
             chosen(&LinearModel::norm), chosen(&LinearModel::column_norms)},
            Where(accepted, Maximum(s.scales / 2, trial.column_norms), s.scales),
            Maximum(s.damping * Where(accepted, shrink, s.growth), epsilon_ * epsilon_),
            Where(accepted, 2, 2 * s.growth),
            Where(usable, s.outside, trial.x),
            s.iterations + 1,
            stalled || (accepted && trial.norm == 0)};
  }

 private:
  static constexpr double kLeastEffect = 0.01;

  static Tensor IsUsable(const LinearModel& model) { return IsFinite(model.norm + Sum(model.column_norms)); }
  static Tensor IsLinear(const Tensor& gain) { return Abs(gain - 1) < 0.1; }

  Tensor Clipped(const Tensor& x) const {
    return box_.lower.defined() ? Minimum(Maximum(x, box_.lower), box_.upper) : x;
  }

  // Norm takes several times as long as squares in a known `unit` do.
  LinearModel ModelAt(const Tensor& x, const Tensor& unit = {}) const {
    const Tensor residuals = f_(x);
    const Tensor jacobian = form_.At(f_, x);
    const Tensor norm = unit.defined() ? unit * Cast(Sqrt(Sum(Square(Cast(residuals / unit, DType::kF64)))), x.dtype())
                                       : Norm(residuals);
    return {x, residuals, jacobian, norm, form_.ColumnNorms(jacobian)};
  }

  // The length of a unit step in each unknown. That is 0 for one that the gradient holds against its bound.
  Tensor UnitsOf(const MarquardtState& s) const {
    Tensor units = Where(s.scales > 0, 1 / s.scales, 0);
    if (!box_.lower.defined()) return units;
    const Tensor gradient = form_.TransposedTimes(s.at.jacobian, s.at.residuals);
    return Where((s.at.x <= box_.lower && gradient > 0) || (s.at.x >= box_.upper && gradient < 0), 0, units);
  }

  // The step's second-order term, or 0 where that is too large to trust, or would be lost in the rounding.
  Tensor Bend(const MarquardtState& s, const Tensor& step, const Tensor& change,
              absl::FunctionRef<Tensor(const Tensor&)> cancel) const {
    constexpr double kProbe = 0.1;
    const Tensor bend = cancel(((f_(s.at.x + kProbe * step) - s.at.residuals) / kProbe - change) / kProbe);
    const auto squared_length = [&](const Tensor& v) { return Sum(Square(s.scales * v)); };
    const Tensor whole = squared_length(step);
    const Tensor sound = squared_length(bend) < 0.5625 * whole && whole > epsilon_ * squared_length(s.at.x);
    return Where(sound, bend, 0);
  }

  const ClosedFunction& f_;
  const JacobianForm& form_;
  const Box& box_;
  Tensor start_;
  double tolerance_;
  double epsilon_;
};

}  // namespace

Solution<Tensor> LevenbergMarquardt(const ClosedFunction& f, const JacobianForm& form, const Tensor& start,
                                    const Box& box, double tolerance, int64_t max_iterations) {
  const MarquardtIteration iterate(f, form, start, box, tolerance);
  const auto goes_on = [&](const MarquardtState& s) {
    return !s.ended && s.iterations < max_iterations && IsFinite(s.damping);
  };
  const MarquardtState last = While(goes_on, iterate, iterate.First());
  // The edge of the function's domain stalls the steps too, and is no minimum.
  const Tensor& x = last.at.x;
  const Tensor at_edge = All(Abs(last.outside - x) <= std::sqrt(tolerance) * (Abs(x) + tolerance * Abs(start)));
  return {x, last.at.norm, last.iterations, last.ended && (!at_edge || last.at.norm == 0)};
}

}  // namespace spool::internal
