// GPT-2 (Radford and others, 2019), with the names of its weights on Hugging Face. It has no dropout.
#pragma once

#include <spool/spool.h>

#include <optional>
#include <string>
#include <vector>

// A linear layer that can be given a LoRA correction.
struct Projection {
  Projection(int64_t in, int64_t out);

  spool::Tensor operator()(const spool::Tensor& x) const { return adapter.has_value() ? (*adapter)(x) : linear(x); }
  void Visit(spool::nn::Visitor& visit);

  spool::nn::Linear linear;
  std::optional<spool::nn::Lora> adapter;
};

// The keys and values of the tokens so far, [batch, heads, time, width of a head].
struct Past {
  spool::Tensor keys;
  spool::Tensor values;
};

struct Block {
  Block(int64_t width, int64_t inner, int64_t head_count, double eps);

  spool::Tensor operator()(const spool::Tensor& x, Past& past) const;
  void Visit(spool::nn::Visitor& visit);

  int64_t heads;
  spool::nn::LayerNorm ln_1, ln_2;
  Projection attention_in, attention_out, up, down;
};

struct Gpt2 {
  // From config.json and model.safetensors, or its index of shards.
  static absl::StatusOr<Gpt2> Load(const std::string& folder);
  // Writes model.safetensors, as `transformers` loads it. Merge the adapters first.
  absl::Status Save(const std::string& folder) const;

  // Maps tokens [batch, time] to logits [batch, time, vocabulary]. They follow those in `past`, which they are added
  // to.
  spool::Tensor operator()(const spool::Tensor& tokens, std::vector<Past>& past) const;
  void Visit(spool::nn::Visitor& visit);

  // Freezes the model, and corrects the projection into each attention.
  void AddAdapters(const spool::nn::LoraOptions& options, spool::Generator& rng);
  void MergeAdapters();

  int64_t max_tokens() const { return positions.shape()[0]; }

  spool::Variable embeddings;
  spool::Variable positions;
  std::vector<Block> blocks;
  spool::nn::LayerNorm ln_f;
};
