#include <spool/ops/random/philox.h>

#include <algorithm>
#include <cmath>

#include "tests/expect.h"

namespace spool {
namespace {

constexpr int64_t kDraws = 100'000;

// The Kolmogorov-Smirnov statistic, times sqrt(n). A true sample exceeds 1.95 once in a thousand.
double Discrepancy(const Tensor& sample, double (*distribution)(double)) {
  std::vector<double> values = Values(sample);
  std::sort(values.begin(), values.end());
  const auto count = static_cast<double>(values.size());
  double worst = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    worst = std::max(worst, std::abs(distribution(values[i]) - static_cast<double>(i) / count));
  }
  return worst * std::sqrt(count);
}

// The known answers that the authors of Philox publish with Random123.
TEST(RandomTest, PhiloxGivesThePublishedBits) {
  const internal::PhiloxBlock zeros = internal::Philox(0, {0, 0});
  EXPECT_EQ(zeros.low, 0xe169c58d'6627e8d5U);
  EXPECT_EQ(zeros.high, 0x9b00dbd8'bc57ac4cU);
  const internal::PhiloxBlock pi = internal::Philox(0x299f31d0'a4093822, {0x85a308d3'243f6a88, 0x03707344'13198a2e});
  EXPECT_EQ(pi.low, 0x94fdcceb'd16cfe09U);
  EXPECT_EQ(pi.high, 0x24126ea1'5001e420U);
}

TEST(RandomTest, DrawsFollowTheirDistributions) {
  Generator rng(1);
  EXPECT_LT(Discrepancy(RandomUniform(kDraws, rng, {.low = -1, .high = 3}), [](double x) { return (x + 1) / 4; }),
            1.95);
  EXPECT_LT(Discrepancy(RandomNormal(kDraws, rng, {.mean = 1, .stddev = 2}),
                        [](double x) { return std::erfc((1 - x) / std::sqrt(8.0)) / 2; }),
            1.95);
  const Tensor counts = Sum(RandomInteger({kDraws, 1}, -2, 3, rng) == Arange(5) - 2, 0);
  EXPECT_TRUE(Holds(counts, 5, std::vector<double>(5, kDraws / 5.0), 0.03));
}

TEST(RandomTest, TruncatedNormalDrawsFollowTheirDistribution) {
  Generator rng(3);
  EXPECT_LT(Discrepancy(RandomTruncatedNormal(kDraws, rng, {.mean = 1, .stddev = 2, .low = -3, .high = 2}),
                        [](double x) {
                          const auto below = [](double bound) { return std::erf((bound - 1) / std::sqrt(8.0)); };
                          return (below(x) - below(-3)) / (below(2) - below(-3));
                        }),
            1.95);
  EXPECT_LT(Discrepancy(RandomTruncatedNormal(kDraws, rng, {.low = -kInf, .high = -20}),
                        [](double x) { return std::erfc(-x / std::sqrt(2.0)) / std::erfc(20 / std::sqrt(2.0)); }),
            1.95);
}

TEST(RandomTest, DiscreteDrawsHaveTheirProbabilities) {
  Generator rng(4);
  const Tensor probabilities = BroadcastTo(F64({0.2, 0, 0.7, 0.1}), {kDraws, 4});
  EXPECT_TRUE(Holds(Sum(RandomBernoulli(probabilities, rng), 0) / 1000, 4, {20, 0, 70, 10}, 0.03));
  EXPECT_TRUE(
      Holds(Sum(OneHot(RandomCategorical(Log(probabilities) + 1e6, rng), 4), 0) / 1000, 4, {20, 0, 70, 10}, 0.03));
  EXPECT_TRUE(Holds(All(RandomBernoulli(Ones(kDraws), rng)), {}, {1}));
}

TEST(RandomTest, NarrowUniformDrawsStayBelowOne) {
  Generator rng(2);
  EXPECT_TRUE(Holds(Max(RandomUniform(kDraws, rng, {.dtype = DType::kBF16})), {}, {1 - 0x1p-8}));
}

TEST(RandomTest, APermutationHasEachNumberOnce) {
  Generator rng(3);
  std::vector<double> values = Values(RandomPermutation(1000, rng));
  EXPECT_FALSE(std::is_sorted(values.begin(), values.end()));
  std::sort(values.begin(), values.end());
  EXPECT_TRUE(Holds(Arange(1000), 1000, values));
}

TEST(RandomTest, TheStateDecidesTheStream) {
  Generator rng(4);
  Generator twin(4);
  Generator other(5);
  const Tensor start = rng.state();
  const Tensor first = RandomNormal(9, rng);
  EXPECT_TRUE(Matches(RandomNormal(9, twin), first));
  EXPECT_FALSE(Matches(RandomNormal(9, other), first));
  EXPECT_FALSE(Matches(RandomNormal(9, rng), first));
  ASSERT_TRUE(Succeeds(rng.state().Assign(start)));
  EXPECT_TRUE(Matches(RandomNormal(9, rng), first));
}

TEST(RandomTest, DropoutKeepsTheMean) {
  Generator rng(6);
  const Tensor dropped = Dropout(Ones(kDraws), 0.75, rng);
  EXPECT_TRUE(Holds(All(dropped == 0 || dropped == 4), {}, {1}));
  EXPECT_TRUE(Holds(Mean(dropped), {}, {1}, 0.01));
  EXPECT_TRUE(Holds(Dropout(Ones(2), 1, rng), 2, {0, 0}));
}

}  // namespace
}  // namespace spool
