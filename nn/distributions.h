// Probability distributions, as policies and generative models need them.
//
// Each element of the parameters is a distribution of its own: sum over an action's axis yourself. No derivative passes
// through Sample. One does through Rsample, which is a function of the parameters and of noise. Sample refuses
// parameters that describe no distribution, such as NaN. In the other functions, a NaN gives NaN.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/ops/random.h>

#include <tuple>

namespace spool::nn {

// The two broadcast. A negative deviation is an error.
struct Normal {
  // A draw, through which no derivative passes.
  Tensor Sample(Generator& generator) const;
  // A draw that can be differentiated with respect to the mean and the deviation.
  Tensor Rsample(Generator& generator) const;
  // The logarithm of the density at `value`.
  Tensor LogProb(const Tensor& value) const;
  // The entropy, in nats.
  Tensor Entropy() const;

  // They broadcast against each other.
  Tensor mean;
  Tensor stddev;
};

// The distribution of Tanh(x), for an x from the normal distribution.
struct TanhNormal {
  // A draw, with the logarithm of its density.
  struct Draw {
    // The sample, from -1 to 1.
    Tensor value;
    // It stays accurate where the value has rounded to an end.
    Tensor log_prob;

    auto Fields() { return std::tie(value, log_prob); }
  };

  // A draw, through which no derivative passes.
  Tensor Sample(Generator& generator) const;
  // A draw that can be differentiated with respect to the mean and the deviation.
  Tensor Rsample(Generator& generator) const;
  // Rsample, with a log-probability that stays right where the value has rounded to 1 or -1.
  Draw RsampleWithLogProb(Generator& generator) const;
  // 1 and -1 count as the nearest values between them.
  Tensor LogProb(const Tensor& value) const;
  // It has no closed form. This sums over 257 points, and is right to 1e-9 for deviations up to 6.
  Tensor Entropy() const;

  // The parameters of the normal distribution, before Tanh.
  Tensor mean;
  Tensor stddev;
};

// Over the classes on the last axis. Values are i64, and lack that axis.
class Categorical {
 public:
  // A class is impossible where the bool `mask`, which broadcasts, is false, or where its logit is -inf.
  explicit Categorical(const Tensor& logits, const Tensor& mask = {});

  // The i64 number of one class for each distribution.
  Tensor Sample(Generator& generator) const;
  // The logarithm of the probability of the classes `value`.
  Tensor LogProb(const Tensor& value) const;
  // The entropy, in nats.
  Tensor Entropy() const;
  // The log-probabilities of all the classes. They are NaN where no class is possible.
  const Tensor& log_probs() const { return log_probs_; }

 private:
  Tensor log_probs_;
};

// Values are 1 with the probability Sigmoid(logits), and else 0, in the dtype of the logits.
struct Bernoulli {
  // Draws 0 or 1.
  Tensor Sample(Generator& generator) const;
  // The logarithm of the probability of `value`.
  Tensor LogProb(const Tensor& value) const;
  // The entropy, in nats.
  Tensor Entropy() const;

  // The logarithm of the odds of a 1.
  Tensor logits;
};

// The Kullback-Leibler divergence of `p` from `q`: the mean under p of the logarithm of p / q. The two broadcast. It is
// infinite where p has a value that is impossible for q.
Tensor KlDivergence(const Normal& p, const Normal& q);
Tensor KlDivergence(const TanhNormal& p, const TanhNormal& q);
Tensor KlDivergence(const Categorical& p, const Categorical& q);
Tensor KlDivergence(const Bernoulli& p, const Bernoulli& q);

}  // namespace spool::nn
