// The models that the benchmarks share, or that the library has no ready-made layers for.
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

// One LSTM layer. Maps [time, batch, in] to the last hidden state, [batch, width].
struct Lstm {
  Lstm(int64_t in, int64_t width, Generator& rng) : input(in, 4 * width, rng), recurrent(width, 4 * width, rng) {}

  Tensor operator()(const Tensor& sequence) const {
    const int64_t width = recurrent.weight.shape()[1];
    Tensor hidden = Zeros({sequence.dim(1), width});
    Tensor cell = hidden;
    for (int64_t t = 0; t < sequence.dim(0); ++t) {
      Tensor gates[4];
      Split(input(Select(sequence, 0, t)) + recurrent(hidden), {width, width, width, width}, 1, gates);
      const auto& [admit, keep, candidate, emit] = gates;
      cell = Sigmoid(keep) * cell + Sigmoid(admit) * Tanh(candidate);
      hidden = Sigmoid(emit) * Tanh(cell);
    }
    return hidden;
  }

  void Visit(nn::Visitor& visit) {
    visit("input", input);
    visit("recurrent", recurrent);
  }

  nn::Linear input;
  nn::Linear recurrent;
};

struct Norm {
  explicit Norm(int64_t width) : weight(Ones(width)), bias(Zeros(width)) {}

  Tensor operator()(const Tensor& x) const { return LayerNorm(x, weight, bias); }

  void Visit(nn::Visitor& visit) {
    visit("weight", weight);
    visit("bias", bias);
  }

  Variable weight;
  Variable bias;
};

// A pre-norm transformer block on [batch, time, width].
struct Block {
  Block(int64_t width, int64_t head_count, Generator& rng)
      : heads(head_count),
        ln1(width),
        ln2(width),
        qkv(width, 3 * width, rng),
        out(width, width, rng),
        up(width, 4 * width, rng),
        down(4 * width, width, rng) {}

  Tensor operator()(const Tensor& x) const {
    const Tensor parts = Permute(Reshape(qkv(ln1(x)), {x.dim(0), x.dim(1), 3, heads, -1}), {2, 0, 3, 1, 4});
    const Tensor mixed = Attention(Select(parts, 0, 0), Select(parts, 0, 1), Select(parts, 0, 2), {.causal = true});
    const Tensor attended = x + out(Reshape(Transpose(mixed, 1, 2), x.shape()));
    return attended + down(Gelu(up(ln2(attended)), {.approximate = true}));
  }

  void Visit(nn::Visitor& visit) {
    visit("ln1", ln1);
    visit("ln2", ln2);
    visit("qkv", qkv);
    visit("out", out);
    visit("up", up);
    visit("down", down);
  }

  int64_t heads;
  Norm ln1, ln2;
  nn::Linear qkv, out, up, down;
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
    for (int64_t i = 0; i < sizes.blocks; ++i) blocks.emplace_back(sizes.width, sizes.heads, rng);
  }

  Tensor operator()(const Tensor& ids) const {
    Tensor x = Take(token, ids) + position;
    for (const Block& block : blocks) x = block(x);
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
  std::vector<Block> blocks;
  Norm norm;
  nn::Linear head;
};

}  // namespace spool::bench
