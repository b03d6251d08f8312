// A Scan over the times that were asked for. For each, a While takes steps until one has passed it.
#include <spool/graph/control/convergence.h>
#include <spool/graph/control/surrogate.h>
#include <spool/graph/control_flow.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/solvers/ode/steps.h>
#include <spool/transforms/custom_gradient.h>

#include <cmath>

namespace spool::internal {
namespace {

constexpr char kOdeSolveName[] = "OdeSolve";

// How far the accepted steps have come. Times are f64, and count up from 0 whichever way the problem runs.
struct OdeProgress {
  OdeSegment segment;
  Tensor rate;
  // The times of the segment's end, and from its start to there.
  Tensor elapsed;
  Tensor length;
  // What a perturbation of the initial state and the parameters has become. It is empty unless it is followed.
  Tensor perturbation;

  auto Fields() { return std::tie(segment, rate, elapsed, length, perturbation); }
};

struct OdeState {
  OdeProgress done;
  Tensor next_length;
  Tensor steps;

  auto Fields() { return std::tie(done, next_length, steps); }
};

Tensor RootMeanSquare(const Tensor& x) { return Cast(Sqrt(Mean(Square(x))), DType::kF64); }

// A direction that favours no element, of the size of `scale`, or of 1 where that is 0.
Tensor Perturbation(const Tensor& like, const Tensor& scale) {
  const Tensor pattern = Cast(Cos(2.4 * Arange(like.size(), DType::kF64) + 0.5), like.dtype());
  return Reshape(pattern, like.shape()) * Where(scale == 0, 1, scale);
}

class Integrator {
 public:
  // Derivatives of the solution are sound if the steps are fixed, or with `for_derivatives`. None reaches the lengths.
  Integrator(ClosedFunction f, Tensor initial, const Tensor& times, const OdeOptions& options, bool for_derivatives)
      : f_(std::move(f)),
        frozen_(f_.Frozen()),
        options_(options),
        for_derivatives_(for_derivatives),
        relative_(options.relative_tolerance.value_or(initial.dtype() == DType::kF64 ? 1e-6 : 1e-4)),
        absolute_(options.absolute_tolerance.value_or(relative_ / 1000)),
        initial_(std::move(initial)),
        start_(Select(times, 0, 0)),
        sign_(Where(Select(times, 0, -1) < start_, -1, OnesLike(StopGradient(start_)))),
        targets_(sign_ * (times - start_)),
        span_(StopGradient(Select(targets_, 0, -1))),
        first_perturbation_(for_derivatives ? Perturbation(initial_, Max(Abs(StopGradient(initial_))))
                                            : Zeros(0, initial_.dtype())) {
    for (const Tensor& p : frozen_.parameters())
      nudges_.push_back(for_derivatives && IsFloating(p.dtype()) ? Perturbation(p, Abs(p)) : Tensor());
  }

  OdeSolution<Tensor> Run() const {
    const auto advance = [&](const OdeState& before, const Tensor& target) {
      const auto short_of_it = [&](const OdeState& s) {
        return s.done.elapsed < target && s.steps < options_.max_steps &&
               s.done.elapsed + s.next_length > s.done.elapsed;
      };
      const OdeState s = While(
          short_of_it, [&](const OdeState& given) { return Attempt(given); }, before);
      const Tensor fraction = 1 + Where(target <= s.done.elapsed, target - s.done.elapsed, 0) / s.done.length;
      return std::pair(s, s.done.segment.At(Cast(fraction, initial_.dtype())));
    };
    const auto [last, y] = Scan(advance, First(), targets_);
    OdeSolution<Tensor> solution{y, StopGradient(TimeAt(last.done.elapsed)), last.steps, last.done.elapsed >= span_};
    if (!options_.require_convergence) return solution;
    solution.y =
        IfConverged(y, solution.converged,
                    "stopped at t = {figure} after {count} steps. The solution may blow up there, or need more than "
                    "max_steps, as a stiff one does without OdeMethod::kRosenbrock",
                    solution.steps, solution.reached);
    return solution;
  }

 private:
  Tensor TimeAt(const Tensor& elapsed) const { return start_ + sign_ * elapsed; }

  OdeState First() const {
    const Tensor rate = RateAt(f_, start_, initial_);
    // The first segment has only its end, where it has the right slope.
    const Tensor slope = Cast(sign_, rate.dtype()) * rate;
    const Tensor zeros = ZerosLike(initial_);
    const OdeSegment segment{initial_, initial_, zeros, Where(IsFinite(slope), -slope, 0), zeros};
    const Tensor scale = absolute_ + relative_ * Abs(initial_);
    const Tensor guess = 0.01 * Maximum(RootMeanSquare(initial_ / scale), 1) / RootMeanSquare(rate / scale);
    const Tensor length = options_.step_size.has_value() ? FullLike(span_, *options_.step_size)
                                                         : Minimum(StopGradient(guess), span_ / 1000);
    return {{segment, rate, ZerosLike(span_), OnesLike(span_), first_perturbation_}, length, Scalar<int64_t>(0)};
  }

  // In units of the tolerance.
  Tensor ErrorOf(const OdeStep& step) const {
    const OdeSegment& segment = step.segment;
    const Tensor error =
        RootMeanSquare(step.error / (absolute_ + relative_ * Maximum(Abs(segment.from), Abs(segment.to))));
    return Where(All(IsFinite(segment.to)), error, INFINITY);
  }

  // Tries a step with no derivative. Gives its error or that of the perturbation, and what the perturbation becomes.
  std::pair<Tensor, Tensor> TryPerturbed(const OdeProgress& done, const Tensor& h) const {
    const Tensor t = StopGradient(TimeAt(done.elapsed));
    const auto step = [&](TensorSpan all, absl::Span<Tensor> results) {
      const ClosedFunction f = f_.With(all.subspan(1));
      const OdeStep taken = TakeStep(options_.method, f, t, h, all[0], RateAt(f, t, all[0]));
      std::ranges::copy(TensorList{taken.segment.to, taken.error, StopGradient(ErrorOf(taken))}, results.begin());
    };
    const TensorList inputs = Joined({{StopGradient(done.segment.to)}, frozen_.parameters()});
    const auto both = PushThrough(MakeFunction("step", static_cast<int>(inputs.size()), 3, step), inputs,
                                  Joined({{done.perturbation}, nudges_}), nullptr);
    const Tensor size = Max(Abs(first_perturbation_)) + Abs(both.tangent[0]);
    const Tensor error = RootMeanSquare(both.tangent[1] / (10 * relative_ * size));
    // An infinite slope, or growth past the float range, is no reason to stop.
    const Tensor sound = IsFinite(error);
    return {Maximum(both.value[2], Where(sound, error, 0)), Where(sound, both.tangent[0], first_perturbation_)};
  }

  OdeState Attempt(const OdeState& s) const {
    const OdeProgress& done = s.done;
    const Tensor wanted = Minimum(s.next_length, options_.max_step_size.value_or(INFINITY));
    const Tensor is_last = done.elapsed + 1.01 * wanted >= span_;
    const Tensor length = Where(is_last, span_ - done.elapsed, wanted);
    const auto take = [&] {
      return TakeStep(options_.method, f_, TimeAt(done.elapsed), sign_ * length, done.segment.to, done.rate);
    };
    const auto after = [&](const OdeStep& step, const Tensor& perturbation) {
      return OdeProgress{step.segment, step.rate, Where(is_last, span_, done.elapsed + length), length, perturbation};
    };
    const auto ending = [&](const Tensor& error, absl::FunctionRef<OdeProgress()> accept) {
      const Tensor factor = Clip(0.9 * Pow(error, -1.0 / OrderOfError(options_.method)), 0.2, 6);
      const Tensor next =
          options_.step_size.has_value() ? Where(error == 0, length, 0) : length * Where(IsNan(error), 0.2, factor);
      return OdeState{Cond(error <= 1, accept, [&] { return done; }), StopGradient(next), s.steps + 1};
    };
    if (for_derivatives_) {
      // A rejected step may not be finite, and would spoil the derivatives if they went through it.
      const std::pair<Tensor, Tensor> trial = TryPerturbed(done, sign_ * length);
      return ending(trial.first, [&] { return after(take(), trial.second); });
    }
    const OdeStep step = take();
    const Tensor error = options_.step_size.has_value()
                             ? Where(All(IsFinite(step.segment.to)), ZerosLike(span_), INFINITY)
                             : ErrorOf(step);
    return ending(error, [&] { return after(step, done.perturbation); });
  }

  ClosedFunction f_;
  ClosedFunction frozen_;
  const OdeOptions& options_;
  bool for_derivatives_;
  double relative_;
  double absolute_;
  Tensor initial_;
  Tensor start_;
  Tensor sign_;
  Tensor targets_;
  Tensor span_;
  Tensor first_perturbation_;
  // The perturbation of each floating parameter.
  TensorList nudges_;
};

void CheckOdeOptions(PublicCall& call, const OdeOptions& options) {
  CheckPositive(call, "relative_tolerance", options.relative_tolerance);
  CheckPositive(call, "absolute_tolerance", options.absolute_tolerance);
  CheckPositive(call, "step_size", options.step_size);
  CheckPositive(call, "max_step_size", options.max_step_size);
  if (options.method == OdeMethod::kRungeKutta4 && !options.step_size.has_value())
    call.Refuse("OdeMethod::kRungeKutta4 needs a step_size");
}

Tensor CheckedTimes(PublicCall& call, const Tensor& given) {
  call.Require(given);
  if (given.rank() != 1 || given.size() == 0)
    call.Refuse("the times must be a vector that is not empty, but they are ", given);
  if (call.failed()) return call.error();
  const Tensor times = Cast(given, DType::kF64);
  const Tensor gaps = Slice(times, 0, 1, INT64_MAX) - Slice(times, 0, 0, -1);
  return Requiring(All(IsFinite(times)) && (All(gaps >= 0) || All(gaps <= 0)),
                   "the times must be finite, and only rise or only fall", times);
}

}  // namespace

OdeSolution<TensorList> FlatOdeSolve(FlatFunction rate, absl::Span<const Tensor> initial, const Tensor& given_times,
                                     const OdeOptions& options) {
  PublicCall call(kOdeSolveName);
  const Tensor y = RavelUnknowns(call, initial);
  CheckOdeOptions(call, options);
  const Tensor times = CheckedTimes(call, given_times);
  call.Require(times);
  const Specs specs = SpecsOf(initial);
  const ClosedFunction f(call, rate, initial, {Cast(Select(times, 0, 0), y.dtype())});
  if (f.results().size() != specs.size())
    call.Refuse("the rate has ", f.results().size(), " tensors, and the state ", specs.size());
  for (size_t i = 0; i < specs.size() && !call.failed(); ++i) {
    if (f.results()[i] != specs[i]) call.Refuse("the rate of ", specs[i], " is ", f.results()[i]);
  }
  OdeSolution<Tensor> solution;
  if (!call.failed() && options.step_size.has_value()) {
    solution = Integrator(f, y, times, options, /*for_derivatives=*/false).Run();
  } else if (!call.failed()) {
    solution = Integrator(f.Frozen(), StopGradient(y), StopGradient(times), options, /*for_derivatives=*/false).Run();
    const auto again = [bare = f.With({}), options](TensorSpan all) {
      const PublicCall named(kOdeSolveName, all[0]);
      return TensorList{
          Integrator(bare.With(all.subspan(2)), all[0], all[1], options, /*for_derivatives=*/true).Run().y};
    };
    solution.y = WithSurrogate(Joined({{y, times}, f.parameters()}), {solution.y}, again)[0];
  }
  call.Allow(solution.y);
  if (call.failed()) return {TensorList(specs.size(), call.error()), call.error(), call.error(), call.error()};
  return {Unravel(solution.y, specs), solution.reached, solution.steps, solution.converged};
}

}  // namespace spool::internal
