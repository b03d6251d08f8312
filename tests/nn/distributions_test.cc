#include <numbers>

#include "tests/nn/recorded.h"

namespace spool {
namespace {

using Given = std::vector<Tensor>;

TEST(DistributionsTest, LogProbabilitiesAndEntropiesMatchPyTorch) {
  const auto both = [](const auto& distribution, const Tensor& value) {
    return Given{distribution.LogProb(value), distribution.Entropy()};
  };
  ExpectRecordedResults("normal", [&](const Given& x) { return both(nn::Normal{x[0], x[1]}, x[2]); });
  ExpectRecordedResults("tanh_normal", [](const Given& x) { return Given{nn::TanhNormal{x[0], x[1]}.LogProb(x[2])}; });
  ExpectRecordedResults("categorical", [&](const Given& x) { return both(nn::Categorical(x[0], x[1]), x[2]); });
  ExpectRecordedResults("bernoulli", [&](const Given& x) { return both(nn::Bernoulli{x[0]}, x[1]); });
  const TensorMap squashed = Recorded("tanh_normal/");
  EXPECT_TRUE(Matches(nn::TanhNormal{squashed.at("x0"), squashed.at("x1")}.Entropy(), squashed.at("entropy"), 1e-9));
}

// With 40,000 draws, each mean is known to about 0.005.
TEST(DistributionsTest, SamplesHaveTheRightMeans) {
  constexpr int64_t kDraws = 40'000;
  Generator rng(0);
  const Tensor normal = nn::Normal{Full(kDraws, 3), Scalar(0.5F)}.Sample(rng);
  EXPECT_TRUE(Holds(Stack({Mean(normal), Std(normal)}), 2, {3, 0.5}, 0.01));
  const nn::TanhNormal squashed{Full(kDraws, 0.4), Scalar(0.7F)};
  EXPECT_TRUE(Holds(Mean(Atanh(squashed.Sample(rng))), {}, {0.4}, 0.01));
  EXPECT_TRUE(Matches(-Mean(squashed.RsampleWithLogProb(rng).log_prob), Mean(squashed.Entropy()), 0.01));
  const nn::Categorical classes(BroadcastTo(Log(F64({1, 5, 3})), {kDraws, 3}), Constant({true, false, true}));
  EXPECT_TRUE(Holds(Mean(OneHot(classes.Sample(rng), 3), 0), 3, {0.25, 0, 0.75}, 0.01));
  EXPECT_TRUE(Holds(Mean(nn::Bernoulli{Full(kDraws, std::log(4.0))}.Sample(rng)), {}, {0.8}, 0.01));
}

TEST(DistributionsTest, OnlyRsampleIsDifferentiable) {
  Generator rng(0);
  const auto slope = [&](Tensor (nn::Normal::*draw)(Generator&) const) {
    return Grad([&](const Tensor& mean) { return (nn::Normal{mean, Scalar(1.0)}.*draw)(rng); })(Scalar(0.0));
  };
  EXPECT_TRUE(Holds(slope(&nn::Normal::Rsample), {}, {1}));
  EXPECT_TRUE(Holds(slope(&nn::Normal::Sample), {}, {0}));
}

TEST(DistributionsTest, CertaintyAndSaturationGiveNoNan) {
  Generator rng(0);
  const auto entropy =
      ValueAndGrad([](const Tensor& logits) { return nn::Categorical(logits).Entropy(); })(F64({0, -kInf, 0}));
  EXPECT_TRUE(Holds(entropy.value, {}, {std::numbers::ln2}, 1e-15));
  EXPECT_TRUE(Holds(entropy.gradient, 3, {0, 0, 0}, 1e-15));
  const nn::Bernoulli certain{F64({kInf, -kInf, kInf})};
  EXPECT_TRUE(Holds(certain.LogProb(F64({1, 0, 0})), 3, {0, 0, -kInf}));
  EXPECT_TRUE(Holds(certain.Entropy(), 3, {0, 0, 0}));
  const nn::TanhNormal far{Constant<float>({30, -30}), Scalar(1.0F)};
  const auto [value, log_prob] = far.RsampleWithLogProb(rng);
  EXPECT_TRUE(Holds(value, 2, {1, -1}));
  EXPECT_TRUE(Holds(IsFinite(Concat({log_prob, far.LogProb(value)})), 4, {1, 1, 1, 1}));
  EXPECT_TRUE(FailsWith(nn::Categorical(Ones(3)).LogProb(Scalar(3)), "nn::Categorical: index 3"));
}

TEST(KlDivergenceTest, MatchesItsDefinition) {
  const nn::Normal p{F64({0.5}), F64({2})};
  const nn::Normal q{F64({-1, 0.5}), F64({3, 2})};
  const double between_normals = std::log(1.5) + (4 + 2.25) / 18 - 0.5;
  EXPECT_TRUE(Holds(KlDivergence(p, q), 2, {between_normals, 0}, 1e-14));
  EXPECT_TRUE(
      Holds(KlDivergence(nn::TanhNormal{p.mean, p.stddev}, {q.mean, q.stddev}), 2, {between_normals, 0}, 1e-14));
  const double between_coins = 0.25 * std::log(0.5) + 0.75 * std::log(1.5);
  EXPECT_TRUE(Holds(KlDivergence(nn::Bernoulli{F64({std::log(3), kInf, 0, -800, kNan})}, {F64({0, 0, kInf, -kInf, 0})}),
                    5, {between_coins, std::log(2), kInf, kInf, kNan}, 1e-14));

  const Tensor mask = Constant<bool>({true, true, false});
  const auto masked = [&](const Tensor& logits) {
    return KlDivergence(nn::Categorical(logits, mask), nn::Categorical(Zeros(3, DType::kF64), mask));
  };
  const Tensor logits = F64({0, std::log(3), 7});
  EXPECT_TRUE(Holds(masked(logits), {}, {between_coins}, 1e-14));
  EXPECT_TRUE(Holds(Grad(masked)(logits), 3, {-3 * std::log(3) / 16, 3 * std::log(3) / 16, 0}, 1e-14));
  EXPECT_TRUE(Holds(KlDivergence(nn::Categorical(logits), nn::Categorical(logits, mask)), {}, {kInf}));
  EXPECT_TRUE(FailsWith(KlDivergence(nn::Categorical(logits), nn::Categorical(F64({0}))), "different classes"));
}

}  // namespace
}  // namespace spool
