#include "tests/nn/recorded.h"

namespace spool {
namespace {

using Inputs = std::vector<Tensor>;

class LayersTest : public testing::Test {
 protected:
  // PyTorch's own names must load, with none missing or extra.
  template <class Layer, class Call>
  static void ExpectLikePyTorch(const std::string& name, const Layer& made, const Call& call) {
    const Layer layer = nn::Clone(made, {.dtype = DType::kF64});
    ASSERT_TRUE(Succeeds(nn::LoadStateDict(layer, Recorded(name + "/before.")).status())) << name;
    ExpectRecordedResults(
        name,
        [&](const Inputs& x) {
          auto result = call(layer, x);
          Inputs outputs;
          ForEachTensor(result, [&](const Tensor& y) { outputs.push_back(y); });
          return outputs;
        },
        nn::NamedParameters(layer));
    for (const auto& [buffer, want] : Recorded(name + "/after."))
      EXPECT_TRUE(Matches(nn::StateDict(layer).at(buffer), want, 1e-14)) << name;
  }
  template <class Layer>
  static void ExpectLikePyTorch(const std::string& name, const Layer& made) {
    ExpectLikePyTorch(name, made, [](const Layer& layer, const Inputs& x) { return layer(x[0]); });
  }
  static void ExpectLikePyTorch(const std::string& name, const nn::Layer& made) {
    ExpectLikePyTorch<nn::Layer>(name, made);
  }

  Generator rng{0};
};

TEST_F(LayersTest, LinearAndEmbeddingMatchPyTorch) {
  ExpectLikePyTorch("linear", nn::Layer(nn::Linear(3, 4, rng)));
  ExpectLikePyTorch("embedding", nn::Layer(nn::Embedding(6, 3, rng, {.padding_index = -2})));
  EXPECT_TRUE(Holds(nn::Embedding(6, 2, rng, {.padding_index = 1})(Scalar(1)), 2, {0, 0}));
}

TEST_F(LayersTest, ConvolutionsAndPoolingMatchPyTorch) {
  const std::map<std::string, nn::Layer> layers = {
      {"conv1d", nn::Conv1d(2, 3, 4, rng, {.same_padding = true})},
      {"conv2d", nn::Conv2d(4, 6, {3, 2}, rng, {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2})},
      {"conv3d", nn::Conv3d(1, 2, 2, rng, {.bias = false})},
      {"conv_transpose1d", nn::ConvTranspose1d(2, 3, 3, rng, {.stride = 2, .padding = 1, .output_padding = 1})},
      {"conv_transpose2d", nn::ConvTranspose2d(4, 6, {2, 3}, rng, {.stride = {1, 2}, .dilation = {2, 1}, .groups = 2})},
      {"conv_transpose3d", nn::ConvTranspose3d(2, 1, 2, rng, {.stride = 2})},
      {"max_pool", nn::MaxPool({.kernel_size = 3, .stride = 2, .padding = 1})},
      {"avg_pool", nn::AvgPool({.kernel_size = 3, .stride = 2, .padding = 1})}};
  for (const auto& [name, layer] : layers) ExpectLikePyTorch(name, layer);
}

TEST_F(LayersTest, NormsMatchPyTorch) {
  const nn::BatchNorm evaluating(3);
  nn::SetTraining(evaluating, false);
  const std::map<std::string, nn::Layer> layers = {{"layer_norm", nn::LayerNorm({3, 4}, {.eps = 1e-3})},
                                                   {"rms_norm", nn::RmsNorm(5)},
                                                   {"group_norm", nn::GroupNorm(2, 4)},
                                                   {"batch_norm", nn::BatchNorm(3, {.momentum = 0.3})},
                                                   {"batch_norm_evaluating", evaluating}};
  for (const auto& [name, layer] : layers) ExpectLikePyTorch(name, layer);
  ExpectLikePyTorch("batch_norm_cumulative", nn::BatchNorm(3, {.momentum = std::nullopt, .affine = false}),
                    [](const auto& norm, const Inputs& x) {
                      return Inputs{norm(x[0]), norm(x[1])};
                    });
}

TEST_F(LayersTest, RecurrentLayersMatchPyTorch) {
  ExpectLikePyTorch("lstm", nn::Lstm(3, 4, rng));
  ExpectLikePyTorch("lstm_deep", nn::Lstm(3, 2, rng, {.layers = 2, .batch_first = true, .bidirectional = true}),
                    [](const auto& lstm, const Inputs& x) {
                      return lstm(x[0], {x[1], x[2]});
                    });
  ExpectLikePyTorch("gru", nn::Gru(3, 4, rng, {.bias = false}));
  ExpectLikePyTorch("gru_deep", nn::Gru(3, 2, rng, {.layers = 2, .bidirectional = true}),
                    [](const auto& gru, const Inputs& x) { return gru(x[0], x[1]); });
}

TEST_F(LayersTest, AttentionAndTransformerBlocksMatchPyTorch) {
  const auto causally = [](const auto& layer, const Inputs& x) { return layer(x[0], {.causal = true}); };
  ExpectLikePyTorch("self_attention", nn::MultiHeadAttention(6, 2, rng), causally);
  ExpectLikePyTorch("cross_attention", nn::MultiHeadAttention(6, 2, rng),
                    [](const auto& attend, const Inputs& x) { return attend(x[0], x[1], x[2], {.mask = x[3]}); });
  ExpectLikePyTorch("transformer_block", nn::Layer(nn::TransformerBlock(6, 3, rng, {.feedforward = 8, .dropout = 0})));
  const auto gelu = [](const Tensor& x) { return Gelu(x); };
  ExpectLikePyTorch(
      "transformer_block_norm_first",
      nn::TransformerBlock(6, 2, rng,
                           {.feedforward = 5, .dropout = 0, .activation = gelu, .norm_first = true, .bias = false}),
      causally);
}

TEST_F(LayersTest, LoraMatchesPeftAndTrainsOnlyItsCorrection) {
  ExpectLikePyTorch("lora", nn::Layer(nn::Lora(nn::Linear(3, 4, rng), rng, {.rank = 2, .alpha = 3})));
  const nn::Linear base(3, 4, rng, {.dtype = DType::kF64});
  const Tensor x = Sample({5, 3});
  const Tensor before = base(x);
  const nn::Lora lora(base, rng, {.rank = 2});
  EXPECT_TRUE(Matches(lora(x), before));
  EXPECT_TRUE(nn::Sgd(nn::Parameters(lora), {.learning_rate = 0.1}).Minimize([&] { return Sum(lora(x)); }).ok());
  EXPECT_TRUE(Matches(base(x), before));
  EXPECT_FALSE(Matches(lora(x), before, 1e-3));
  EXPECT_TRUE(Matches(lora.Merged()(x), lora(x), 1e-14));
}

// Each has at least 2,000 values, so its root mean square is known to about 1%. So is the largest, unless it is normal.
TEST_F(LayersTest, WeightsStartAsPyTorchsDo) {
  const auto expect = [](const std::string& name, nn::ModuleRef layer) {
    const TensorMap recorded = Recorded("initial/" + name + ".");
    ASSERT_EQ(nn::StateDict(layer).size(), recorded.size()) << name;
    for (const auto& [key, value] : nn::StateDict(layer)) {
      const std::vector<double> want = Values(recorded.at(key));
      const Tensor wide = Cast(value, DType::kF64);
      EXPECT_NEAR(Values(Sqrt(Mean(Square(wide))))[0], want[0], 0.05 * want[0]) << name << " " << key;
      EXPECT_NEAR(Values(Max(Abs(wide)))[0], want[1], (name == "embedding" ? 0.3 : 0.01) * want[1])
          << name << " " << key;
    }
  };
  expect("linear", nn::Linear(50, 2000, rng));
  expect("embedding", nn::Embedding(100, 50, rng));
  expect("conv", nn::Conv2d(8, 2000, 3, rng, {.groups = 2}));
  expect("conv_transpose", nn::ConvTranspose2d(8, 2000, 3, rng, {.groups = 2}));
  expect("batch_norm", nn::BatchNorm(3));
  expect("lstm", nn::Lstm(20, 500, rng));
  expect("gru", nn::Gru(20, 700, rng));
  expect("block", nn::TransformerBlock(2000, 4, rng, {.feedforward = 2500}));
}

TEST_F(LayersTest, DropoutBetweenRecurrentLayersFollowsTheMode) {
  const nn::Gru gru(2, 8, rng, {.layers = 2, .dropout = 0.5});
  const Tensor x = Ones({3, 2, 2});
  EXPECT_FALSE(Matches(gru(x).output, gru(x).output));
  nn::SetTraining(gru, false);
  EXPECT_TRUE(Matches(gru(x).output, gru(x).output));
}

TEST_F(LayersTest, BatchNormUpdatesItsStatisticsUnderCompileToo) {
  const nn::BatchNorm eager(3, {.dtype = DType::kF64});
  const nn::BatchNorm norm = nn::Clone(eager);
  const auto compiled = Compile(norm);
  for (int call = 0; call < 4; ++call) {
    for (const nn::BatchNorm* each : {&eager, &norm}) nn::SetTraining(*each, call != 2);
    EXPECT_TRUE(Matches(compiled(Sample({4, 3}, call)), eager(Sample({4, 3}, call)), 1e-14));
  }
  EXPECT_TRUE(Matches(norm.running_var, eager.running_var, 1e-14));
  EXPECT_TRUE(Holds(norm.num_batches_tracked, {}, {3}));
}

TEST_F(LayersTest, BadSizesAndInputsAreRefusedByName) {
  EXPECT_TRUE(FailsWith(nn::Embedding(3, 2, rng)(Scalar(-1)), "nn::Embedding: index -1 is out of range"));
  EXPECT_TRUE(FailsWith(nn::Embedding(3, 2, rng, {.padding_index = 3})(Scalar(0)), "the padding_index 3"));
  EXPECT_TRUE(FailsWith(nn::ConvTranspose1d(3, 4, 1, rng, {.groups = 2})(Ones({1, 3, 1})),
                        "3 and 4 channels do not both divide into 2"));
  EXPECT_TRUE(FailsWith(nn::LayerNorm(4)(Ones({4, 3})), "nn::LayerNorm: f32[4,3] does not end in [4]"));
  EXPECT_TRUE(FailsWith(nn::BatchNorm(4)(Ones({4, 3})), "nn::BatchNorm: needs f32[batch,4,...], but got f32[4,3]"));
  EXPECT_TRUE(FailsWith(nn::BatchNorm(3)(Ones({1, 3})), "more than one value for each channel"));
  EXPECT_TRUE(FailsWith(nn::Lstm(2, 3, rng)(Ones({4, 2})).output, "nn::Lstm: needs [time,batch,2]"));
  EXPECT_TRUE(
      FailsWith(nn::Gru(2, 3, rng)(Ones({4, 5, 2}), Ones({5, 3})).state, "must be f32[1,5,3], but it is f32[5,3]"));
  EXPECT_TRUE(FailsWith(nn::Gru(2, 3, rng, {.layers = 0})(Ones({4, 5, 2})).output, "cannot have 0 layers"));
  EXPECT_TRUE(FailsWith(nn::MultiHeadAttention(6, 4, rng)(Ones({2, 6})), "a width of 6 does not divide into 4 heads"));
  EXPECT_TRUE(
      FailsWith(nn::Lora(nn::Linear(2, 2, rng), rng, {.rank = 0})(Ones(2)), "nn::Lora: the rank must be positive"));
}

TEST(RecurrentLengthsTest, GiveWhatEachSequenceDoesAlone) {
  Generator rng(0);
  const nn::RecurrentOptions options{.layers = 2, .bidirectional = true, .dtype = DType::kF64};
  const nn::Lstm lstm(3, 2, rng, options);
  const nn::Gru gru(3, 2, rng, options);
  const Tensor lengths = Constant<int64_t>({4, 1, 2});
  const Tensor x = Where(Unsqueeze(Unsqueeze(Arange(4), 1) < lengths, 2), Sample({4, 3, 3}), kNan);
  const auto both = [&](const Tensor& sequence, const Tensor& ends) {
    const auto [output, state] = lstm(sequence, {}, ends);
    const auto [other, hidden] = gru(sequence, {}, ends);
    return std::pair(output + 2 * other, state.hidden + 2 * state.cell + 3 * hidden);
  };
  const auto [outputs, states] = both(x, lengths);
  for (int64_t i = 0; i < 3; ++i) {
    const int64_t length = Select(lengths, 0, i).Item<int64_t>().value();
    const auto [output, state] = both(Slice(x, {{0, length}, {i, i + 1}}), {});
    EXPECT_TRUE(Matches(Slice(outputs, 1, i, i + 1), Concat({output, Zeros({4 - length, 1, 4}, DType::kF64)}), 1e-13));
    EXPECT_TRUE(Matches(Slice(states, 1, i, i + 1), state, 1e-13));
  }
  for (const Tensor& gradient : Grad([&] { return Sum(both(x, lengths).second); }, nn::Parameters(lstm))())
    EXPECT_TRUE(Holds(All(IsFinite(gradient)), {}, {1}));
  EXPECT_FALSE(gru(x, {}, lengths + 1).output.ok());
}

}  // namespace
}  // namespace spool
