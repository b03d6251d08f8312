// 8-bit weights, adapters on narrow weights, and loading with no first copy.
#include <spool/base/message.h>

#include "tests/expect.h"
#include "tests/under_transforms.h"

namespace spool {
namespace {

Tensor Floats32(const Shape& shape, int seed) { return Sample(shape, seed, -1, 1, DType::kF32); }

struct SmallDecoder {
  explicit SmallDecoder(Generator& rng) : table(9, 40, rng), norm(40), hidden(40, 40, rng), head(table.Tied()) {}

  Tensor operator()(const Tensor& ids) const { return head(hidden(norm(table(ids)))); }
  void Visit(nn::Visitor& visit) {
    visit("table", table);
    visit("norm", norm);
    visit("hidden", hidden);
    visit("head", head);
  }

  nn::Embedding table;
  nn::LayerNorm norm;
  nn::Linear hidden, head;
};

TEST(QuantizeTest, RoundsEachGroupToItsOwnScale) {
  const auto [codes, scales] = Quantize(F64({127, -63.6, 0, 0, -254, 1, kInf, 2, 1, 0}, {2, 5}), {.group_size = 2});
  EXPECT_TRUE(Holds(scales, {2, 3}, {1, 0, 2, kInf, 2.0 / 127, 0}, 1e-7));
  EXPECT_TRUE(Holds(codes, {2, 5}, {127, -64, 0, 0, -127, 0, 0, 127, 64, 0}));
  EXPECT_TRUE(Holds(Dequantize(codes, scales), {2, 5}, {127, -64, 0, 0, -254, kNan, kNan, 2, 128.0 / 127, 0}, 1e-7));
  const Tensor tall = Floats32({3000, 100}, 0);
  const QuantizeResult banded = Quantize(tall);
  EXPECT_LE(Values(Max(Abs(Dequantize(banded.codes, banded.scales) - tall)))[0], 0.501 / 127);
  EXPECT_TRUE(FailsWith(Quantize(tall, {.group_size = 3}).codes, "power of two"));
  EXPECT_TRUE(FailsWith(Dequantize(codes, Ones({2, 4})), "are not those of groups"));
  EXPECT_TRUE(FailsWith(QuantizedLinear(Ones(4), codes, scales), "cannot multiply f32[4]"));
}

TEST(QuantizeTest, MultipliesAsTheWideWeightsDo) {
  for (const auto [rows, in, out, group] : std::vector<std::array<int64_t, 4>>{{1, 256, 37, 64},
                                                                               {3, 203, 17, 64},
                                                                               {6, 70, 5, 8},
                                                                               {7, 129, 600, 128},
                                                                               {2, 5, 3, 1},
                                                                               {2, 0, 3, 64},
                                                                               {2, 3, 0, 64},
                                                                               {0, 3, 2, 4}}) {
    SCOPED_TRACE(internal::Text(rows, " ", in, " ", out));
    const QuantizeResult weight = Quantize(Floats32({out, in}, 1), {group});
    const Tensor wide = Cast(Dequantize(weight.codes, weight.scales), DType::kF64);
    const Tensor x = Floats32({rows, in}, 2);
    const Tensor g = Floats32({rows, out}, 3);
    const auto product =
        Vjp([&](const Tensor& z) { return QuantizedLinear(z, weight.codes, weight.scales); }, Scattered(x));
    EXPECT_TRUE(Matches(product.value, Cast(Linear(Cast(x, DType::kF64), wide), DType::kF32), 1e-5));
    EXPECT_TRUE(Matches(product.pullback(g), Cast(MatMul(Cast(g, DType::kF64), wide), DType::kF32), 2e-5));
  }
}

TEST(QuantizeTest, WorksUnderTransforms) {
  const QuantizeResult weight = Quantize(Floats32({3, 6}, 1), {4});
  const Tensor bias = Floats32(3, 2);
  const Tensor x = Floats32({2, 6}, 3);
  const auto narrow = [&](const Tensor& z, const Tensor& s) { return Sin(QuantizedLinear(z, weight.codes, s, bias)); };
  const auto wide = [&](const Tensor& z, const Tensor& s) { return Sin(Linear(z, Dequantize(weight.codes, s), bias)); };
  ExpectSameUnderTransforms([&](const Tensor& z) { return narrow(z, weight.scales); },
                            [&](const Tensor& z) { return wide(z, weight.scales); }, x, 1e-5);
  ExpectSameUnderTransforms([&](const Tensor& s) { return narrow(x, s / 127); },
                            [&](const Tensor& s) { return wide(x, s / 127); }, weight.scales * 127, 1e-5);
}

TEST(QuantizeTest, AModelKeepsItsTiesAndLoadsEitherKindOfFile) {
  Generator rng(0);
  const SmallDecoder model(rng);
  const SmallDecoder narrow = nn::Quantized(model, {.group_size = 16});
  const Tensor ids = Constant<int64_t>({0, 8, 3, 3}, {2, 2});
  EXPECT_TRUE(narrow.head.weight.SharesCellWith(narrow.table.weight));
  EXPECT_EQ(nn::Parameters(narrow).size(), 3);
  EXPECT_TRUE(Matches(narrow(ids) / 10, model(ids) / 10, 0.01));
  EXPECT_EQ(nn::Clone(narrow, {.dtype = DType::kBF16}).hidden.weight_scale.dtype(), DType::kF32);

  for (const SmallDecoder* saved : {&model, &narrow}) {
    ASSERT_TRUE(Succeeds(nn::Save(*saved, "mem://tied.safetensors")));
    const nn::SkipInit skip;
    const SmallDecoder empty = nn::Quantized(SmallDecoder(rng), {.group_size = 16});
    EXPECT_TRUE(Holds(All(IsNan(empty(ids))), {}, {1}));
    ASSERT_TRUE(Succeeds(nn::Load(empty, "mem://tied.safetensors").status()));
    EXPECT_TRUE(Matches(empty(ids), narrow(ids)));
  }
  EXPECT_TRUE(FailsWith(nn::Load(model, "mem://tied.safetensors").status(), "is i8[9,40], but the model has f32"));
}

TEST(QuantizeTest, LoraTrainsF32AdaptersThroughANarrowBase) {
  Generator rng(0);
  const nn::Linear base(8, 8, rng);
  const Tensor x = Floats32({4, 8}, 0);
  for (const nn::Linear& narrow : {nn::Quantized(base), nn::Clone(base, {.dtype = DType::kBF16})}) {
    const nn::Lora lora(narrow, rng, {.rank = 4});
    EXPECT_EQ(lora.down.weight.dtype(), DType::kF32);
    EXPECT_TRUE(Matches(lora(Cast(x, DType::kBF16)), narrow(Cast(x, DType::kBF16))));
    nn::Adam adam(nn::Parameters(lora), {.learning_rate = 2e-2});
    for (int i = 0; i < 300; ++i)
      ASSERT_TRUE(adam.Minimize([&] { return MseLoss(narrow(lora(x)), narrow(Sin(x))); }).ok());
    EXPECT_TRUE(Matches(narrow(lora(x)), narrow(Sin(x)), 0.03));
    EXPECT_TRUE(Matches(lora.Merged()(x), lora(x), 0.02));
  }
}

TEST(LoadingTest, SkipInitDrawsNothingAndTakesNoMemory) {
  Generator rng(0);
  const int64_t before = DefaultCpu().memory().live_bytes;
  const nn::SkipInit skip;
  const nn::Sequential net{nn::Embedding(4000, 500, rng, {.padding_index = 0}), nn::Conv2d(300, 300, 3, rng),
                           nn::Quantized(nn::Linear(2000, 2000, rng))};
  const nn::Lstm lstm(500, 500, rng);
  EXPECT_LT(DefaultCpu().memory().live_bytes - before, 20'000);
  EXPECT_TRUE(Holds(rng.state(), 2, {0, 0}));
}

TEST(LoadingTest, AMappedModelTrainsAndIsSavedOverItsFile) {
  Generator rng(0);
  const nn::Linear saved(300, 300, rng);
  const std::string path = TemporaryPath("mapped.safetensors");
  ASSERT_TRUE(Succeeds(nn::Save(saved, path)));
  const nn::SkipInit skip;
  const nn::Linear mapped(300, 300, rng);
  const int64_t before = DefaultCpu().memory().live_bytes;
  ASSERT_TRUE(Succeeds(nn::Load(mapped, path, {.map = true}).status()));
  EXPECT_LE(DefaultCpu().memory().live_bytes, before);
  const Tensor first = mapped.weight;
  nn::Adam adam(nn::Parameters(mapped));
  ASSERT_TRUE(Succeeds(adam.Minimize([&] { return Sum(mapped(Ones(300))); }).status()));
  ASSERT_TRUE(Succeeds(nn::Save(mapped, path)));
  EXPECT_TRUE(Matches(first, saved.weight));
  EXPECT_TRUE(Matches(LoadTensors(path)->at("bias"), saved.bias - 1e-3, 1e-6));
}

TEST(LoadingTest, SaveFiltersAndRenames) {
  Generator rng(0);
  const nn::Lora lora(nn::Linear(3, 2, rng), rng);
  const std::string path = "mem://adapter.safetensors";
  ASSERT_TRUE(Succeeds(nn::Save(lora, path,
                                {.filter = [](const nn::NamedVariable& one) { return !one.variable.frozen(); },
                                 .rename = [](const std::string& name) { return "q." + name; }})));
  EXPECT_TRUE(
      FailsWith(nn::Save(lora, path, {.rename = [](const std::string&) { return "same"; }}), "renamed to \"same\""));
  EXPECT_TRUE(FailsWith(nn::Save(lora, path, {.rename = [](const std::string&) { return ""; }}), "leave no variable"));
  const TensorMap file = LoadTensors(path).value();
  EXPECT_EQ(file.size(), 2);
  EXPECT_TRUE(Matches(file.at("q.lora_A.weight"), lora.down.weight));
}

}  // namespace
}  // namespace spool
