// The models that the benchmarks share.
#pragma once

#include <spool/spool.h>

#include <cmath>
#include <cstdint>
#include <vector>

namespace spool::bench {

inline nn::Sequential PolicyNet(Generator& rng) {
  return {nn::Linear(8, 64, rng), Tanh, nn::Linear(64, 64, rng), Tanh, nn::Linear(64, 4, rng)};
}

inline nn::Sequential MlpNet(Generator& rng) {
  return {nn::Linear(784, 256, rng), Relu, nn::Linear(256, 128, rng), Relu, nn::Linear(128, 10, rng)};
}

inline nn::Sequential CnnNet(Generator& rng) {
  const nn::MaxPool halve({.kernel_size = 2});
  // clang-format off
  return {nn::Conv2d(1, 32, 3, rng, {.padding = 1}), Relu, halve,
          nn::Conv2d(32, 64, 3, rng, {.padding = 1}), Relu, halve,
          nn::Flatten(), nn::Linear(3136, 128, rng), Relu, nn::Linear(128, 10, rng)};
  // clang-format on
}

// Maps [time, batch, in] to one number for each sequence.
struct LstmNet {
  Tensor operator()(const Tensor& sequence) const { return head(Squeeze(lstm(sequence).state.hidden, 0)); }

  void Visit(nn::Visitor& visit) {
    visit("lstm", lstm);
    visit("head", head);
  }

  nn::Lstm lstm;
  nn::Linear head;
};

struct GptSizes {
  int64_t vocabulary;
  int64_t time;
  int64_t width;
  int64_t heads;
  int64_t blocks;
};

// Maps token ids [batch, time] to logits [batch, time, vocabulary].
struct Gpt {
  Gpt(const GptSizes& sizes, Generator& rng)
      : token(RandomNormal({sizes.vocabulary, sizes.width}, rng)),
        position(RandomNormal({sizes.time, sizes.width}, rng)),
        norm(sizes.width),
        head(sizes.width, sizes.vocabulary, rng) {
    const nn::TransformerBlockOptions options{
        .feedforward = 4 * sizes.width,
        .dropout = 0,
        .activation = [](const Tensor& x) { return Gelu(x, {.approximate = true}); },
        .norm_first = true};
    for (int64_t i = 0; i < sizes.blocks; ++i) blocks.emplace_back(sizes.width, sizes.heads, rng, options);
  }

  Tensor operator()(const Tensor& ids) const {
    Tensor x = Take(token, ids) + position;
    for (const nn::TransformerBlock& block : blocks) x = block(x, {.causal = true});
    return head(norm(x));
  }

  void Visit(nn::Visitor& visit) {
    visit("token", token);
    visit("position", position);
    visit("blocks", blocks);
    visit("norm", norm);
    visit("head", head);
  }

  Variable token;
  Variable position;
  std::vector<nn::TransformerBlock> blocks;
  nn::LayerNorm norm;
  nn::Linear head;
};

}  // namespace spool::bench
