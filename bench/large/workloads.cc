#include "bench/large/workloads.h"

#include <spool/spool.h>

namespace spool::bench {
namespace {

using Run = LargeWorkload::Run;
constexpr DType kHalf = DType::kBF16;
constexpr int64_t kVocabulary = 50'304;

Generator& Draws() {
  static auto* const generator = new Generator(0);
  return *generator;
}

Tensor Noise(const Shape& shape, DType dtype = DType::kF32) { return Cast(RandomNormal(shape, Draws()), dtype); }
Tensor Tokens(const Shape& shape) { return RandomInteger(shape, 0, kVocabulary, Draws()); }
Tensor TanhGelu(const Tensor& x) { return Gelu(x, {.approximate = true}); }

struct LanguageModel {
  static constexpr int64_t kWidth = 768;

  LanguageModel() {
    const nn::TransformerBlockOptions options{
        .feedforward = 4 * kWidth, .dropout = 0, .activation = TanhGelu, .norm_first = true};
    while (blocks.size() < 12) blocks.emplace_back(kWidth, 12, Draws(), options);
  }

  Tensor operator()(const Tensor& tokens) const {
    Tensor x = Take(embedding, tokens) + positions;
    for (const nn::TransformerBlock& block : blocks) x = block(x, {.causal = true});
    return Flatten(Linear(norm(x), embedding), 0, 1);
  }

  void Visit(nn::Visitor& visit) {
    visit("embedding", embedding);
    visit("positions", positions);
    visit("blocks", blocks);
    visit("norm", norm);
  }

  Variable embedding{0.02 * Noise({kVocabulary, kWidth})};
  Variable positions{0.02 * Noise({1024, kWidth})};
  std::vector<nn::TransformerBlock> blocks;
  nn::LayerNorm norm{kWidth};
};

nn::Sequential NormedConv(int64_t in, int64_t out, int64_t side, int64_t stride = 1) {
  return {nn::Conv2d(in, out, side, Draws(), {.stride = stride, .padding = side / 2, .bias = false}),
          nn::BatchNorm(out)};
}

struct Bottleneck {
  Bottleneck(int64_t in, int64_t width, int64_t stride)
      : path{NormedConv(in, width, 1), Relu, NormedConv(width, width, 3, stride), Relu,
             NormedConv(width, 4 * width, 1)},
        shortcut(in != 4 * width ? NormedConv(in, 4 * width, 1, stride) : nn::Sequential()) {}

  Tensor operator()(const Tensor& x) const { return Relu(path(x) + shortcut(x)); }

  void Visit(nn::Visitor& visit) {
    visit("path", path);
    visit("shortcut", shortcut);
  }

  nn::Sequential path;
  nn::Sequential shortcut;
};

nn::Sequential ImageModel() {
  nn::Sequential net{NormedConv(3, 64, 7, 2), Relu, nn::MaxPool({.kernel_size = 3, .stride = 2, .padding = 1})};
  int64_t in = 64;
  for (const auto& [width, blocks] : {std::pair(64, 3), {128, 4}, {256, 6}, {512, 3}}) {
    for (int i = 0; i < blocks; ++i)
      net.layers.emplace_back(Bottleneck(std::exchange(in, 4 * width), width, i == 0 && width > 64 ? 2 : 1));
  }
  net.layers.emplace_back([](const Tensor& x) { return Mean(x, {2, 3}); });
  net.layers.emplace_back(nn::Linear(in, 1000, Draws()));
  return net;
}

template <class Model>
Run Training(const Model& model, bool compiled, const Tensor& inputs, const Tensor& classes) {
  const auto step = [=, adam = std::make_shared<nn::AdamW>(nn::Parameters(model))](const Tensor& x, const Tensor& y) {
    return adam->Minimize([&] { return WithMixedPrecision(kHalf, [&] { return CrossEntropy(model(x), y); }); });
  };
  if (!compiled) return [=] { return step(inputs, classes); };
  return [=, fast = Compile(step)] { return fast(inputs, classes); };
}

template <class F, class... Inputs>
Run Forward(F f, const Inputs&... inputs) {
  return [=] { return f(inputs...); };
}

// With the gradients of all the inputs.
template <class F, class... Inputs>
Run BothWays(F f, const Inputs&... inputs) {
  const auto of_first = [](const auto& gradients) -> Tensor {
    if constexpr (sizeof...(Inputs) == 1) {
      return gradients;
    } else {
      return std::get<0>(gradients);
    }
  };
  return [=, g = OnesLike(f(inputs...)) + 0] { return of_first(Vjp(f, inputs...).pullback(g)); };
}

}  // namespace

std::vector<LargeWorkload> LargeWorkloads() {
  using X = const Tensor&;
  constexpr int64_t kLong = 1 << 26;
  constexpr int64_t kRows = 16'384;
  const auto gpt2 = [](bool compiled) {
    return Training(LanguageModel(), compiled, Tokens({16, 1024}), Tokens(kRows));
  };
  const auto resnet50 = [](bool compiled) {
    return Training(ImageModel(), compiled, Noise({128, 3, 224, 224}), RandomInteger(128, 0, 1000, Draws()));
  };
  const auto heads = [] { return Noise({16, 12, 1024, 64}, kHalf); };
  // clang-format off
  return {
      {"gpt2/eager",        [=] { return gpt2(false); }},
      {"gpt2/compiled",     [=] { return gpt2(true); }},
      {"resnet50/eager",    [=] { return resnet50(false); }},
      {"resnet50/compiled", [=] { return resnet50(true); }},
      {"add",            [] { return Forward(std::plus(), Noise(kLong), Noise(kLong)); }},
      {"add_bf16",       [] { return Forward(std::plus(), Noise(kLong, kHalf), Noise(kLong, kHalf)); }},
      {"add_bias",       [] { return Forward(std::plus(), Noise({kRows, 3072}), Noise(3072)); }},
      {"cast",           [] { return Forward([](X x) { return Cast(x, kHalf); }, Noise(kLong)); }},
      {"transpose",      [] { return Forward([](X x) { return Flatten(Transpose(x)); }, Noise({8192, 8192})); }},
      {"gelu_bf16",      [] { return BothWays([](X x) { return TanhGelu(x); }, Noise({kRows, 3072}, kHalf)); }},
      {"sum_all",        [] { return Forward([](X x) { return Sum(x); }, Noise(kLong)); }},
      {"sum_rows",       [] { return Forward([](X x) { return Sum(x, 1); }, Noise({kRows, 3072})); }},
      {"sum_columns",    [] { return Forward([](X x) { return Sum(x, 0); }, Noise({kRows, 3072})); }},
      {"cumsum",         [] { return Forward([](X x) { return CumSum(x, 1); }, Noise({4096, 4096})); }},
      {"sort",           [] { return Forward([](X x) { return Sort(x); }, Noise(1 << 24)); }},
      {"top_k",          [] { return Forward([](X x) { return TopK(x, 40).values; }, Noise({64, kVocabulary})); }},
      {"random_normal",  [] { return Forward([] { return Noise(int64_t{kLong}); }); }},
      {"softmax",        [] { return BothWays([](X x) { return Softmax(x); }, Noise({kRows, 1024})); }},
      {"layer_norm",     [] { return BothWays([](X x, X w, X b) { return LayerNorm(x, w, b); }, Noise({kRows, 768}), Noise(768), Noise(768)); }},
      {"batch_norm",     [] { return BothWays([](X x, X w, X b) { return BatchNorm(x, w, b); }, Noise({64, 256, 56, 56}), Noise(256), Noise(256)); }},
      {"cross_entropy",  [] { return BothWays([y = Tokens(4096)](X x) { return CrossEntropy(x, y); }, Noise({4096, kVocabulary})); }},
      {"embedding",      [] { return BothWays([ids = Tokens(kRows)](X w) { return Take(w, ids); }, Noise({kVocabulary, 768})); }},
      {"max_pool",       [] { return BothWays([](X x) { return MaxPool(x, {.kernel_size = 3, .stride = 2, .padding = 1}); }, Noise({64, 64, 112, 112})); }},
      {"linear_bf16",    [] { return BothWays([](X x, X w, X b) { return Linear(x, w, b); }, Noise({kRows, 768}, kHalf), Noise({3072, 768}, kHalf), Noise(3072, kHalf)); }},
      {"conv_bf16",      [] { return BothWays([](X x, X w) { return Conv(x, w, {.padding = 1}); }, Noise({64, 128, 28, 28}, kHalf), Noise({128, 128, 3, 3}, kHalf)); }},
      {"attention_bf16", [=] { return BothWays([](X q, X k, X v) { return Attention(q, k, v, {.causal = true}); }, heads(), heads(), heads()); }},
      {"solve_batched",  [] { return Forward([](X a, X b) { return Solve(a, b); }, Noise({4096, 16, 16}) + 16 * Eye(16), Noise({4096, 16, 1})); }},
      {"cholesky",       [] { return Forward([](X a) { return Cholesky(a); }, Full({2048, 2048}, 0.5) + Eye(2048)); }},
  };
  // clang-format on
}

}  // namespace spool::bench
