#include <spool/abstract/execution/public_call.h>
#include <spool/nn/schedule.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>

#include <cmath>
#include <numbers>

namespace spool::nn {
namespace {

// `schedule`, unless its arguments are bad. Then each call fails.
Schedule Checked(const char* name, int64_t steps, int64_t least_steps, double factor, Schedule schedule) {
  if (steps >= least_steps && factor >= 0 && std::isfinite(factor)) return schedule;
  return [=](const Tensor&) {
    internal::PublicCall call(name);
    if (steps < least_steps) call.Refuse("the steps must be at least ", least_steps, ", but they are ", steps);
    return call.Refuse("the factor must be finite and not negative, but it is ", factor);
  };
}

}  // namespace

Schedule LinearDecay(int64_t steps, double last) {
  return Checked("nn::LinearDecay", steps, 1, last,
                 [=](const Tensor& t) { return last + (1 - last) * (1 - Minimum(t / steps, 1)); });
}

Schedule CosineDecay(int64_t steps, double last) {
  return Checked("nn::CosineDecay", steps, 1, last, [=](const Tensor& t) {
    return last + (1 - last) * (1 + Cos(std::numbers::pi * Minimum(t / steps, 1))) / 2;
  });
}

Schedule StepDecay(int64_t every, double factor) {
  return Checked("nn::StepDecay", every, 1, factor, [=](const Tensor& t) { return Pow(factor, FloorDiv(t, every)); });
}

Schedule WarmUp(int64_t steps, Schedule then) {
  return Checked("nn::WarmUp", steps, 0, 1, [steps, then = std::move(then)](const Tensor& t) {
    const Tensor rising = Minimum((t + 1) / steps, 1);
    return then ? rising * then(Maximum(t - steps, 0)) : rising;
  });
}

}  // namespace spool::nn
