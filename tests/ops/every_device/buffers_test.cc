// KeyValueCache and ReplayBuffer, eagerly and compiled, on every device.
#include <set>

#include "tests/expect.h"

namespace spool {
namespace {

TEST(KeyValueCacheTest, DecodesAsCausalAttentionDoes) {
  const Tensor q = Sample({2, 4, 7, 8}, 0), k = Sample({2, 2, 7, 8}, 1), v = Sample({2, 2, 7, 8}, 2);
  const nn::KeyValueCache cache(2, 7, 8, {.batch = 2, .dtype = DType::kF64});
  const auto attend = [&](const Tensor& query, const Tensor& key, const Tensor& value) {
    return cache.Attend(query, key, value);
  };
  const auto compiled = Compile(attend);
  const auto on = [&](const auto& f, int64_t first, int64_t end) {
    return f(Slice(q, 2, first, end), Slice(k, 2, first, end), Slice(v, 2, first, end));
  };
  for (int round = 0; round < 2; ++round) {
    std::vector<Tensor> steps = {on(attend, 0, 3)};
    const Tensor kept = cache.keys;
    EXPECT_TRUE(FailsWith(on(attend, 0, 5), "the length with these tokens"));
    EXPECT_TRUE(Matches(cache.keys, kept));
    for (int64_t t = 3; t < 7; ++t) steps.push_back(on(compiled, t, t + 1));
    EXPECT_TRUE(Matches(Concat(steps, 2), Attention(q, k, v, {.causal = true}), 1e-12));
    EXPECT_FALSE(on(compiled, 0, 1).ok());
    EXPECT_TRUE(Holds(cache.length, {}, {7}));
    ASSERT_TRUE(Succeeds(cache.Clear()));
  }
  EXPECT_EQ(compiled.cached_traces(), 1);
  EXPECT_TRUE(FailsWith(cache.Append(q, q), "do not fit a cache of [2,2,7,8]"));
  EXPECT_TRUE(FailsWith(cache.Attend(Slice(q, 1, 0, 3), k, v), "does not fit the key"));
}

TEST(KeyValueCacheTest, StoresHalvesForWideQueries) {
  const Tensor x = Sample({1, 2, 5, 8}, 0, -1, 1, DType::kF32);
  const nn::KeyValueCache cache(2, 64, 8, {.dtype = DType::kF16});
  ASSERT_TRUE(Succeeds(cache.keys.Assign(FullLike(cache.keys, kNan))));
  EXPECT_TRUE(Matches(cache.Attend(x, x, x), Attention(x, x, x, {.causal = true}), 2e-3));
}

TEST(ReplayBufferTest, KeepsTheLatestExamplesWhole) {
  Generator rng(0);
  const nn::ReplayBuffer replay(5, {{DType::kF32, 2}, {DType::kI64, {}}});
  const auto add = [&](const Tensor& ids) { return replay.Add({Stack({ids * 1.0F, ids * -1.0F}, 1), ids}); };
  const auto compiled_add = Compile(add);
  const auto sample = Compile([&] {
    const auto [pairs, ids] = replay.Sample(200, rng);
    return std::pair(pairs, ids);
  });
  const auto seen = [&] {
    const auto [pairs, ids] = sample();
    EXPECT_TRUE(Matches(pairs, Stack({ids * 1.0F, ids * -1.0F}, 1)));
    const std::vector<double> values = Values(ids);
    return std::set<double>(values.begin(), values.end());
  };
  EXPECT_TRUE(FailsWith(replay.Sample(1, rng)[0], "it is empty"));
  ASSERT_TRUE(Succeeds(compiled_add(Arange(1, 4))));
  EXPECT_EQ(seen(), std::set<double>({1, 2, 3}));
  ASSERT_TRUE(Succeeds(compiled_add(Arange(4, 7))));
  EXPECT_EQ(seen(), std::set<double>({2, 3, 4, 5, 6}));
  ASSERT_TRUE(Succeeds(add(Arange(7, 19))));
  ASSERT_TRUE(Succeeds(add(Arange(19, 20))));
  EXPECT_TRUE(FailsWith(replay.Add({Ones({2, 2}), Arange(3)}), "column 1 must be i64[2]"));
  EXPECT_EQ(seen(), std::set<double>({15, 16, 17, 18, 19}));
  EXPECT_EQ(sample.cached_traces() + compiled_add.cached_traces(), 2);
  EXPECT_TRUE(Holds(replay.size(), {}, {5}));
}

TEST(ReplayBufferTest, ResumesFromACheckpointWithACache) {
  const auto make = [] { return std::pair(nn::ReplayBuffer(3, {{DType::kI64, {}}}), nn::KeyValueCache(1, 4, 2)); };
  const auto [replay, cache] = make();
  const auto [resumed, resumed_cache] = make();
  ASSERT_TRUE(replay.Add({Arange(4)}).ok() && cache.Append(Ones({1, 1, 3, 2}), Ones({1, 1, 3, 2})).ok());
  ASSERT_TRUE(Succeeds(nn::SaveCheckpoint({{"replay", replay}, {"cache", cache}}, "mem://buffers")));
  ASSERT_TRUE(Succeeds(nn::LoadCheckpoint({{"replay", resumed}, {"cache", resumed_cache}}, "mem://buffers")));
  ASSERT_TRUE(Succeeds(resumed.Add({Arange(9, 10)})));
  EXPECT_TRUE(Holds(nn::StateDict(resumed).at("0"), 3, {3, 9, 2}));
  EXPECT_TRUE(Holds(resumed_cache.Attend(Zeros({1, 1, 1, 2}), Ones({1, 1, 1, 2}), Zeros({1, 1, 1, 2})), {1, 1, 1, 2},
                    {0.75, 0.75}, 1e-6));
}

}  // namespace
}  // namespace spool
