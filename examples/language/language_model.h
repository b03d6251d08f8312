// What a decoder-only transformer must have to be fine-tuned and to write, and the parts that such models share.
#pragma once

#include <spool/spool.h>

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// A linear layer that can be given a LoRA correction. Its names are those of `transformers` and `peft`.
struct Projection {
  Projection(int64_t in, int64_t out, const spool::nn::LinearOptions& options = {});

  spool::Tensor operator()(const spool::Tensor& x) const { return adapter.has_value() ? (*adapter)(x) : linear(x); }
  void Visit(spool::nn::Visitor& visit);

  spool::nn::Linear linear;
  std::optional<spool::nn::Lora> adapter;
};

// Causal attention over [batch, heads, time, width], and over what came before if there is a cache. Gives
// [batch, time, heads * width].
spool::Tensor Attend(const spool::Tensor& query, const spool::Tensor& key, const spool::Tensor& value,
                     const spool::nn::KeyValueCache* cache);

class LanguageModel {
 public:
  // One for each block, or none.
  using Caches = std::vector<spool::nn::KeyValueCache>;

  virtual ~LanguageModel() = default;

  // Maps tokens [batch, time] to [batch, time, width]. They follow those in the caches, which they are added to.
  virtual spool::Tensor Hidden(const spool::Tensor& tokens, const Caches& caches) const = 0;
  virtual spool::Tensor Logits(const spool::Tensor& hidden) const = 0;
  virtual Caches NewCaches(int64_t capacity) const = 0;
  virtual void Visit(spool::nn::Visitor& visit) = 0;

  // The layers that fine-tuning corrects.
  virtual std::vector<Projection*> Adapted() = 0;
  // The files that Save leaves to be copied from the model's folder.
  virtual std::vector<std::string> CopiedFiles() const { return {}; }
  virtual absl::Status Save(const std::string& folder) = 0;

  // Freezes the model, and gives those layers corrections, unless they have them.
  void AddAdapters(const spool::nn::LoraOptions& options, spool::Generator& rng);

  int64_t max_tokens = 0;
  // The token that starts a text, and those that end one.
  int64_t start_token = 0;
  std::vector<int64_t> end_tokens;

 protected:
  void ReadTokens(const nlohmann::json& config);
};

// Calls `read` with a JSON file. What the JSON library throws becomes an error, and errors name the file.
absl::Status WithJson(const std::string& path, const std::function<absl::Status(const nlohmann::json&)>& read);

// The folder's model.safetensors, or else its index of shards.
std::string WeightsIn(const std::string& folder);
