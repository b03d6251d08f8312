#include "model.h"

#include <nlohmann/json.hpp>

#include "command_line.h"

namespace {

namespace nn = spool::nn;
using spool::Tensor;
using spool::Variable;

constexpr std::string_view kPrefix = "transformer.";

// The published projections are [in, out].
Tensor InOtherLayout(const std::string& name, const Tensor& tensor) {
  return name.find(".c_") != std::string::npos && tensor.rank() == 2 ? Transpose(tensor) : tensor;
}

struct Block {
  Block(int64_t width, int64_t inner, double eps)
      : ln_1(width, {.eps = eps}),
        ln_2(width, {.eps = eps}),
        attention_in(width, 3 * width),
        attention_out(width, width),
        up(width, inner),
        down(inner, width) {}

  Tensor operator()(const Tensor& x, int64_t heads, const nn::KeyValueCache* cache) const {
    Tensor parts[3];
    Unstack(Permute(Reshape(attention_in(ln_1(x)), {x.dim(0), x.dim(1), 3, heads, -1}), {2, 0, 3, 1, 4}), 0, parts);
    const Tensor attended = x + attention_out(Attend(parts[0], parts[1], parts[2], cache));
    return attended + down(Gelu(up(ln_2(attended)), {.approximate = true}));
  }

  void Visit(nn::Visitor& visit) {
    visit("ln_1", ln_1);
    visit("attn.c_attn", attention_in);
    visit("attn.c_proj", attention_out);
    visit("ln_2", ln_2);
    visit("mlp.c_fc", up);
    visit("mlp.c_proj", down);
  }

  nn::LayerNorm ln_1, ln_2;
  Projection attention_in, attention_out, up, down;
};

class Gpt2 final : public LanguageModel {
 public:
  static bool Supports(const nlohmann::json& config) {
    constexpr int64_t kMaxLayers = 1000;
    return config.at("model_type") == "gpt2" && config.value("activation_function", "gelu_new") == "gelu_new" &&
           config.value("scale_attn_weights", true) && !config.value("scale_attn_by_inverse_layer_idx", false) &&
           config.value("tie_word_embeddings", true) && config.at("n_layer") <= kMaxLayers &&
           config.at("n_embd") <= INT32_MAX && config.at("n_head") >= 1;
  }

  explicit Gpt2(const nlohmann::json& config)
      : width_(config.at("n_embd")),
        heads_(config.at("n_head")),
        embeddings_(spool::Zeros({config.at("vocab_size"), width_})),
        positions_(spool::Zeros({config.at("n_positions"), width_})),
        ln_f_(width_, {.eps = config.value("layer_norm_epsilon", 1e-5)}) {
    const nlohmann::json inner = config.value("n_inner", nlohmann::json());
    while (std::ssize(blocks_) < config.at("n_layer").get<int64_t>())
      blocks_.emplace_back(width_, inner.is_null() ? 4 * width_ : inner.get<int64_t>(), ln_f_.eps);
    max_tokens = config.at("n_positions");
    ReadTokens(config);
  }

  Tensor Hidden(const Tensor& tokens, const Caches& caches) const override {
    const Tensor earlier = caches.empty() ? spool::Scalar<int64_t>(0) : caches[0].length.Read();
    Tensor x = Take(embeddings_, tokens) + DynamicSlice(positions_, 0, earlier, tokens.dim(1));
    for (size_t i = 0; i < blocks_.size(); ++i) x = blocks_[i](x, heads_, caches.empty() ? nullptr : &caches[i]);
    return ln_f_(x);
  }

  Tensor Logits(const Tensor& hidden) const override { return Linear(hidden, embeddings_); }

  Caches NewCaches(int64_t capacity) const override {
    Caches caches;
    while (caches.size() < blocks_.size()) caches.emplace_back(heads_, capacity, width_ / heads_);
    return caches;
  }

  void Visit(nn::Visitor& visit) override {
    visit("wte.weight", embeddings_);
    visit("wpe.weight", positions_);
    visit("h", blocks_);
    visit("ln_f", ln_f_);
  }

  std::vector<Projection*> Adapted() override {
    std::vector<Projection*> adapted;
    for (Block& block : blocks_) adapted.push_back(&block.attention_in);
    return adapted;
  }

  std::vector<std::string> CopiedFiles() const override {
    return {"config.json", "generation_config.json", "vocab.json",
            "merges.txt",  "tokenizer.json",         "tokenizer_config.json"};
  }

  absl::Status Save(const std::string& folder) override {
    for (Projection* projection : Adapted()) {
      if (projection->adapter.has_value())
        projection->linear = std::exchange(projection->adapter, std::nullopt)->Merged();
    }
    spool::TensorMap tensors;
    for (const auto& [name, tensor] : nn::StateDict(*this))
      tensors[std::string(kPrefix) + name] = InOtherLayout(name, tensor);
    return SaveSafetensors(tensors, spool::JoinPath(folder, "model.safetensors"));
  }

 private:
  int64_t width_;
  int64_t heads_;
  Variable embeddings_;
  Variable positions_;
  std::vector<Block> blocks_;
  nn::LayerNorm ln_f_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LanguageModel>> LoadGpt2(const std::string& folder) {
  std::unique_ptr<LanguageModel> model;
  RETURN_IF_ERROR(WithJson(spool::JoinPath(folder, "config.json"), [&](const nlohmann::json& config) {
    if (!Gpt2::Supports(config)) return absl::UnimplementedError("this is not the plain GPT-2 architecture");
    model = std::make_unique<Gpt2>(config);
    return absl::OkStatus();
  }));
  absl::StatusOr<spool::TensorMap> tensors = spool::LoadTensors(WeightsIn(folder));
  RETURN_IF_ERROR(tensors.status());
  for (auto& [name, tensor] : *tensors) tensor = InOtherLayout(name, tensor);
  const bool has_embeddings = tensors->contains("wte.weight") || tensors->contains("transformer.wte.weight");
  const auto rename = [&](const std::string& name) -> std::string {
    // A file may have the tied embeddings under either name, or both. Older files hold the causal mask too.
    if (name == "lm_head.weight") return has_embeddings ? "" : "wte.weight";
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) return "";
    return name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0);
  };
  RETURN_IF_ERROR(nn::LoadStateDict(*model, *tensors, {.rename = rename}).status());
  return model;
}
