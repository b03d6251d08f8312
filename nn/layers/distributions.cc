#include <spool/abstract/execution/public_call.h>
#include <spool/nn/distributions.h>
#include <spool/ops/activation.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/softmax.h>

#include <cmath>
#include <numbers>

namespace spool::nn {
namespace {

using internal::PublicCall;

const double kHalfLogTwoPi = std::log(2 * std::numbers::pi) / 2;

// Log(1 - Tanh(x)^2), without its cancellation.
Tensor LogTanhSlope(const Tensor& x) { return 2 * (std::numbers::ln2 - x - Softplus(-2 * x)); }

// A NaN passes, and shows in the result, so that a step with loss scaling can skip it.
Tensor CheckedStddev(const Tensor& stddev) {
  return internal::Requiring(!(stddev < 0), "a stddev is negative", stddev);
}

Tensor NoiseFor(const Tensor& mean, const Tensor& stddev, Generator& generator) {
  PublicCall call("nn::Normal", mean, stddev);
  Shape shape = mean.shape();
  if (!internal::BroadcastWith(shape, stddev.shape()))
    call.Refuse("the mean ", mean, " and the stddev ", stddev, " do not broadcast");
  return call.failed() ? call.error()
                       : RandomNormal(shape, generator, {.dtype = Promote(mean.dtype(), stddev.dtype())});
}

// p Log(p / q), from the two logarithms.
Tensor RelativeEntropy(const Tensor& log_p, const Tensor& log_q) {
  const Tensor unbounded = log_p > -INFINITY && log_q == -INFINITY;
  const Tensor log_ratio = Where(log_p == -INFINITY || unbounded, 0, log_p - log_q);
  return Where(unbounded, INFINITY, Exp(log_p) * log_ratio);
}

}  // namespace

Tensor Normal::Sample(Generator& generator) const {
  const PublicCall call("nn::Normal");
  const Tensor draw = StopGradient(Rsample(generator));
  return internal::Requiring(IsFinite(draw), "a mean or a stddev is not finite, or is too large for its dtype", draw);
}

Tensor Normal::Rsample(Generator& generator) const {
  const PublicCall call("nn::Normal");
  return mean + CheckedStddev(stddev) * NoiseFor(mean, stddev, generator);
}

Tensor Normal::LogProb(const Tensor& value) const {
  const PublicCall call("nn::Normal");
  return -0.5 * Square((value - mean) / stddev) - Log(CheckedStddev(stddev)) - kHalfLogTwoPi;
}

Tensor Normal::Entropy() const {
  const PublicCall call("nn::Normal");
  return ZerosLike(mean) + (Log(CheckedStddev(stddev)) + (0.5 + kHalfLogTwoPi));
}

Tensor TanhNormal::Sample(Generator& generator) const {
  const PublicCall call("nn::TanhNormal");
  return Tanh(Normal{mean, stddev}.Sample(generator));
}

Tensor TanhNormal::Rsample(Generator& generator) const {
  const PublicCall call("nn::TanhNormal");
  return Tanh(Normal{mean, stddev}.Rsample(generator));
}

TanhNormal::Draw TanhNormal::RsampleWithLogProb(Generator& generator) const {
  const PublicCall call("nn::TanhNormal");
  const Tensor noise = NoiseFor(mean, stddev, generator);
  const Tensor spread = CheckedStddev(stddev);
  const Tensor x = mean + spread * noise;
  return {Tanh(x), -0.5 * Square(noise) - Log(spread) - kHalfLogTwoPi - LogTanhSlope(x)};
}

Tensor TanhNormal::LogProb(const Tensor& value) const {
  const PublicCall call("nn::TanhNormal");
  const double inside = 1 - std::ldexp(1.0, -internal::SignificantBits(value.dtype()));
  const Tensor x = Atanh(Where(Abs(value) == 1, value * inside, value));
  return Normal{mean, stddev}.LogProb(x) - LogTanhSlope(x);
}

Tensor TanhNormal::Entropy() const {
  // The trapezoid rule, whose error on so smooth a function falls exponentially with the number of points.
  constexpr double kDeviations = 8;
  constexpr int64_t kIntervals = 256;
  const PublicCall call("nn::TanhNormal", mean, stddev);
  const Tensor of_normal = Normal{mean, stddev}.Entropy();
  const Tensor noise = Linspace(-kDeviations, kDeviations, kIntervals + 1, Widened(of_normal.dtype()));
  const Tensor weights = Exp(-0.5 * Square(noise) - kHalfLogTwoPi) * (2 * kDeviations / kIntervals);
  const Tensor x = Unsqueeze(mean, -1) + Unsqueeze(stddev, -1) * noise;
  return of_normal + Cast(Sum(weights * LogTanhSlope(x), -1), of_normal.dtype());
}

Categorical::Categorical(const Tensor& logits, const Tensor& mask) {
  PublicCall call("nn::Categorical", logits);
  call.Allow(mask);
  if (logits.dim(-1) == 0) call.Refuse("the logits ", logits, " have no classes");
  if (mask.defined() && mask.dtype() != DType::kBool) call.Refuse("the mask must be bool, but it is ", mask);
  log_probs_ = call.failed() ? call.error() : LogSoftmax(mask.defined() ? Where(mask, logits, -INFINITY) : logits);
}

Tensor Categorical::Sample(Generator& generator) const {
  const PublicCall call("nn::Categorical");
  return RandomCategorical(log_probs_, generator);
}

Tensor Categorical::LogProb(const Tensor& value) const {
  PublicCall call("nn::Categorical", log_probs_, value);
  Shape shape = value.shape();
  if (!call.failed() && !internal::BroadcastWith(shape, log_probs_.shape().First(log_probs_.rank() - 1))) {
    call.Refuse("the value ", value, " does not fit the logits ", log_probs_);
  }
  if (call.failed()) return call.error();
  const Tensor all = BroadcastTo(log_probs_, shape.Then(log_probs_.dim(-1)));
  return Squeeze(TakeAlongAxis(all, Unsqueeze(BroadcastTo(value, shape), -1), -1), -1);
}

Tensor Categorical::Entropy() const { return -Sum(ChainProduct(Exp(log_probs_), log_probs_), -1); }

Tensor Bernoulli::Sample(Generator& generator) const {
  const PublicCall call("nn::Bernoulli");
  const Tensor probability = Sigmoid(Cast(StopGradient(logits), Widened(logits.dtype())));
  return Cast(RandomBernoulli(probability, generator), logits.dtype());
}

Tensor Bernoulli::LogProb(const Tensor& value) const {
  const PublicCall call("nn::Bernoulli");
  const Tensor ones = Cast(value, logits.dtype());
  return ChainProduct(ones, LogSigmoid(logits)) + ChainProduct(1 - ones, LogSigmoid(-logits));
}

Tensor Bernoulli::Entropy() const {
  const PublicCall call("nn::Bernoulli");
  return -(ChainProduct(Sigmoid(logits), LogSigmoid(logits)) + ChainProduct(Sigmoid(-logits), LogSigmoid(-logits)));
}

Tensor KlDivergence(const Normal& p, const Normal& q) {
  const PublicCall call("nn::KlDivergence");
  const Tensor ratio = CheckedStddev(p.stddev) / CheckedStddev(q.stddev);
  return 0.5 * (Square((p.mean - q.mean) / q.stddev) + (ratio - 1) * (ratio + 1)) - Log(ratio);
}

// A change of variables leaves it as it is.
Tensor KlDivergence(const TanhNormal& p, const TanhNormal& q) {
  return KlDivergence(Normal{p.mean, p.stddev}, Normal{q.mean, q.stddev});
}

Tensor KlDivergence(const Categorical& p, const Categorical& q) {
  PublicCall call("nn::KlDivergence", p.log_probs(), q.log_probs());
  if (p.log_probs().dim(-1) != q.log_probs().dim(-1))
    call.Refuse("the logits ", p.log_probs(), " and ", q.log_probs(), " have different classes");
  return call.failed() ? call.error() : Sum(RelativeEntropy(p.log_probs(), q.log_probs()), -1);
}

Tensor KlDivergence(const Bernoulli& p, const Bernoulli& q) {
  const PublicCall call("nn::KlDivergence");
  return RelativeEntropy(LogSigmoid(p.logits), LogSigmoid(q.logits)) +
         RelativeEntropy(LogSigmoid(-p.logits), LogSigmoid(-q.logits));
}

}  // namespace spool::nn
