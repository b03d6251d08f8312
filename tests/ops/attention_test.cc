#include "tests/expect.h"

namespace spool {
namespace {

// The definition, for one group of keys to each head.
Tensor ByDefinition(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& keep) {
  const Tensor weights = Where(keep, Exp(MatMul(query, Transpose(key)) / std::sqrt(query.dim(-1))), 0);
  return MatMul(weights / Sum(weights, -1, {.keep_dims = true}), value);
}

TEST(AttentionTest, ManyBlocksOfQueriesMatchTheDefinition) {
  const Tensor query = Sample({2, 2, 131, 5}, 1);
  const Tensor key = Sample({2, 1, 150, 5}, 2);
  const Tensor value = Sample({2, 1, 150, 3}, 3);
  const Tensor g = Sample({2, 2, 131, 3}, 4);
  for (const int64_t reach : {0, 19, 150}) {
    const Tensor keep = Tril(Ones({131, 150}, DType::kBool), reach);
    const auto fused = [&](const Tensor& q, const Tensor& k, const Tensor& v) {
      return Sum(g * Attention(q, k, v, {.causal = reach < 150, .align_last = reach == 19}));
    };
    const auto plain = [&](const Tensor& q, const Tensor& k, const Tensor& v) {
      return Sum(g * ByDefinition(q, k, v, keep));
    };
    const auto gradients = [&](const auto& f) {
      return Grad([&](const std::vector<Tensor>& x) { return f(x[0], x[1], x[2]); })(std::vector{query, key, value});
    };
    EXPECT_TRUE(Matches(fused(query, key, value), plain(query, key, value), 1e-12));
    EXPECT_TRUE(AllMatch(gradients(fused), gradients(plain), 1e-12));
  }
}

TEST(AttentionTest, ItsGradientNeverHoldsAllTheScores) {
  CpuContext cpu({.threads = 1});
  const ContextScope scope(cpu);
  constexpr int64_t kLength = 4096;
  const Tensor x = Sample({1, 1, kLength, 4}, 0, -1, 1, DType::kF32);
  EXPECT_TRUE(Grad([](const Tensor& q) { return Sum(Attention(q, q, q, {.causal = true})); })(x).ok());
  EXPECT_LT(cpu.memory().peak_bytes, kLength * kLength);  // A quarter of what they would take.
}

TEST(AttentionTest, GenerationFromACacheMatchesTheWholeSequence) {
  const Tensor x = Sample({1, 2, 7, 4});
  const Tensor whole = Attention(Rope(x), Rope(x), x, {.causal = true});
  const Tensor late = Rope(Slice(x, 2, 5, 7), Scalar<int64_t>(5));
  EXPECT_TRUE(Matches(Attention(late, Rope(x), x, {.causal = true, .align_last = true}), Slice(whole, 2, 5, 7), 1e-14));
}

TEST(AttentionTest, RopeTakesAnOffsetForEachSequence) {
  const Tensor x = BroadcastTo(F64({1, 0}), {2, 1, 2});
  EXPECT_TRUE(Holds(Rope(x, Constant<int64_t>({1, 4}), {.offset = 1}), {2, 1, 2},
                    {std::cos(2), std::sin(2), std::cos(5), std::sin(5)}, 1e-15));
}

}  // namespace
}  // namespace spool
