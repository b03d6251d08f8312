// The coefficients are those that Hairer, Norsett and Wanner give for DOPRI5 and RODAS.
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/solvers/ode/steps.h>
#include <spool/transforms/jacobian.h>

namespace spool::internal {
namespace {

// There is a weight for each stage so far.
Tensor Combined(TensorSpan stages, absl::Span<const double> weights) {
  Tensor sum = weights[0] * stages[0];
  for (size_t i = 1; i < stages.size(); ++i) {
    if (weights[i] != 0) sum += weights[i] * stages[i];
  }
  return sum;
}

// The cubic that has these values, and these changes over a whole step, at its ends.
OdeSegment Hermite(const Tensor& from, const Tensor& to, const Tensor& at_start, const Tensor& at_end) {
  const Tensor a = at_start - (to - from);
  return {from, to, a, to - from - at_end - a, ZerosLike(from)};
}

OdeStep RungeKutta4(const ClosedFunction& f, const Tensor& t, const Tensor& h, const Tensor& y, const Tensor& rate) {
  const Tensor dt = Cast(h, y.dtype());
  TensorList k = {rate};
  for (const double node : {0.5, 0.5, 1.0}) k.push_back(RateAt(f, t + node * h, y + (node * dt) * k.back()));
  const Tensor to = y + (dt / 6) * (k[0] + 2 * (k[1] + k[2]) + k[3]);
  const Tensor last = RateAt(f, t + h, to);
  return {Hermite(y, to, dt * rate, dt * last), last, ZerosLike(y)};
}

OdeStep DormandPrince(const ClosedFunction& f, const Tensor& t, const Tensor& h, const Tensor& y, const Tensor& rate) {
  static constexpr double kNodes[] = {1.0 / 5, 3.0 / 10, 4.0 / 5, 8.0 / 9, 1, 1};
  static constexpr double kWeights[][6] = {{1.0 / 5},
                                           {3.0 / 40, 9.0 / 40},
                                           {44.0 / 45, -56.0 / 15, 32.0 / 9},
                                           {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
                                           {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
                                           {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}};
  static constexpr double kError[] = {71.0 / 57600,      0,          -71.0 / 16695, 71.0 / 1920,
                                      -17253.0 / 339200, 22.0 / 525, -1.0 / 40};
  static constexpr double kQuartic[] = {-12715105075.0 / 11282082432,  0,
                                        87487479700.0 / 32700410799,   -10690763975.0 / 1880347072,
                                        701980252875.0 / 199316789632, -1453857185.0 / 822651844,
                                        69997945.0 / 29380423};
  const Tensor dt = Cast(h, y.dtype());
  TensorList k = {rate};
  Tensor to;
  for (size_t i = 0; i < std::size(kNodes); ++i) {
    to = y + dt * Combined(k, kWeights[i]);
    k.push_back(RateAt(f, t + kNodes[i] * h, to));
  }
  OdeSegment segment = Hermite(y, to, dt * rate, dt * k.back());
  segment.c = dt * Combined(k, kQuartic);
  return {segment, k.back(), dt * Combined(k, kError)};
}

OdeStep Rosenbrock(const ClosedFunction& f, const Tensor& t, const Tensor& h, const Tensor& y, const Tensor& rate) {
  static constexpr double kGamma = 0.25;
  static constexpr double kNodes[] = {0.386, 0.21, 0.63, 1, 1};
  static constexpr double kOfDrift[] = {-0.1043, 0.1035, -0.0362, 0, 0};
  static constexpr double kOfState[][5] = {
      {1.544},
      {0.9466785280815826, 0.2557011698983284},
      {3.314825187068521, 2.896124015972201, 0.9986419139977817},
      {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950},
      {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950, 1}};
  static constexpr double kOfRate[][5] = {
      {-5.6688},
      {-2.430093356833875, -0.2063599157091915},
      {-0.1073529058151375, -9.594562251023355, -20.47028614809616},
      {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160},
      {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054}};
  static constexpr double kDense[][6] = {
      {10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662},
      {-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872}};
  const Tensor dt = Cast(h, y.dtype());
  const auto flat = [&](absl::Span<Tensor> given) { return TensorList{RateAt(f, given[0], given[1])}; };
  const TensorList slopes = JacobianBlocks("Jacobian", flat, {t, y}, {.mode = JacobianMode::kForward});
  const Tensor drift = dt * Cast(slopes[0], y.dtype());
  const Tensor identity = Eye(y.size(), y.dtype());
  // If this is singular, the step is not finite, and a shorter one is tried.
  const Tensor inverse =
      OpCall(ops::kSolve, identity / (kGamma * dt) - slopes[1], identity).Set(attr::kStrict, false).Run();

  TensorList k = {MatMul(inverse, rate + kGamma * drift)};
  Tensor at;
  for (size_t i = 0; i < std::size(kNodes); ++i) {
    at = y + Combined(k, kOfState[i]);
    k.push_back(MatMul(inverse, RateAt(f, t + kNodes[i] * h, at) + Combined(k, kOfRate[i]) / dt + kOfDrift[i] * drift));
  }
  const Tensor to = at + k.back();
  return {{y, to, Combined(k, kDense[0]), Combined(k, kDense[1]), ZerosLike(y)}, RateAt(f, t + h, to), k.back()};
}

}  // namespace

Tensor OdeSegment::At(const Tensor& u) const { return from + u * (to - from + (1 - u) * (a + u * (b + (1 - u) * c))); }

OdeStep TakeStep(OdeMethod method, const ClosedFunction& f, const Tensor& t, const Tensor& h, const Tensor& y,
                 const Tensor& rate) {
  if (method == OdeMethod::kRosenbrock) return Rosenbrock(f, t, h, y, rate);
  return method == OdeMethod::kRungeKutta4 ? RungeKutta4(f, t, h, y, rate) : DormandPrince(f, t, h, y, rate);
}

int OrderOfError(OdeMethod method) { return method == OdeMethod::kRosenbrock ? 4 : 5; }

Tensor RateAt(const ClosedFunction& f, const Tensor& t, const Tensor& y) {
  return CarriesError(y) ? y : f(y, {Cast(t, y.dtype())});
}

}  // namespace spool::internal
