#include "model.h"

#include <nlohmann/json.hpp>

#include "command_line.h"

namespace {

namespace nn = spool::nn;
using nlohmann::json;
using spool::DType;
using spool::Tensor;

constexpr std::string_view kAdapterPrefix = "base_model.model.";

// The files write null, or nothing, for a default.
template <class T>
T ValueOr(const json& config, const char* key, const T& otherwise) {
  return config.value(key, json()).is_null() ? otherwise : config.at(key).get<T>();
}

json RopeOf(const json& config) {
  return ValueOr(config, "rope_parameters", ValueOr(config, "rope_scaling", json::object()));
}

struct Sizes {
  explicit Sizes(const json& config)
      : width(config.at("hidden_size")),
        inner(config.at("intermediate_size")),
        heads(config.at("num_attention_heads")),
        key_heads(ValueOr(config, "num_key_value_heads", heads)),
        head_width(ValueOr(config, "head_dim", width / std::max<int64_t>(heads, 1))),
        eps(ValueOr(config, "rms_norm_eps", 1e-6)),
        rope_base(ValueOr(RopeOf(config), "rope_theta", ValueOr(config, "rope_theta", 1e4))) {}

  int64_t width, inner, heads, key_heads, head_width;
  double eps, rope_base;
};

absl::Status CheckSupported(const json& config) {
  constexpr int64_t kMaxLayers = 1000;
  if (config.at("model_type") != "llama" || config.value("hidden_act", "silu") != "silu" ||
      config.contains("quantization_config"))
    return absl::UnimplementedError("this is not the plain Llama architecture");
  if (RopeOf(config).value("rope_type", RopeOf(config).value("type", "default")) != "default")
    return absl::UnimplementedError("scaled rotary positions are not supported");
  const Sizes sizes(config);
  const auto [least, most] = std::minmax({sizes.width, sizes.inner, sizes.heads, sizes.key_heads, sizes.head_width});
  if (least < 1 || most > INT32_MAX || config.at("num_hidden_layers") > kMaxLayers)
    return absl::InvalidArgumentError("a size is out of range");
  return absl::OkStatus();
}

struct Layer {
  Layer(const Sizes& sizes, const nn::LinearOptions& attention, const nn::LinearOptions& mlp)
      : attention_norm(sizes.width, {.eps = sizes.eps}),
        mlp_norm(sizes.width, {.eps = sizes.eps}),
        query(sizes.width, sizes.heads * sizes.head_width, attention),
        key(sizes.width, sizes.key_heads * sizes.head_width, attention),
        value(sizes.width, sizes.key_heads * sizes.head_width, attention),
        out(sizes.heads * sizes.head_width, sizes.width, attention),
        gate(sizes.width, sizes.inner, mlp),
        up(sizes.width, sizes.inner, mlp),
        down(sizes.inner, sizes.width, mlp) {}

  Tensor operator()(const Tensor& x, const Sizes& sizes, const nn::KeyValueCache* cache) const {
    const Tensor earlier = cache != nullptr ? cache->length.Read() : spool::Scalar<int64_t>(0);
    const Tensor normal = attention_norm(x);
    const auto in_heads = [&](const Projection& projection) {
      return Transpose(Reshape(projection(normal), {x.dim(0), x.dim(1), -1, sizes.head_width}), 1, 2);
    };
    const auto rotated = [&](const Projection& projection) {
      return Rope(in_heads(projection), earlier, {.base = sizes.rope_base});
    };
    const Tensor attended = x + out(Attend(rotated(query), rotated(key), in_heads(value), cache));
    const Tensor h = mlp_norm(attended);
    return attended + down(Silu(gate(h)) * up(h));
  }

  void Visit(nn::Visitor& visit) {
    visit("input_layernorm", attention_norm);
    visit("self_attn.q_proj", query);
    visit("self_attn.k_proj", key);
    visit("self_attn.v_proj", value);
    visit("self_attn.o_proj", out);
    visit("post_attention_layernorm", mlp_norm);
    visit("mlp.gate_proj", gate);
    visit("mlp.up_proj", up);
    visit("mlp.down_proj", down);
  }

  nn::RmsNorm attention_norm, mlp_norm;
  Projection query, key, value, out, gate, up, down;
};

class Llama final : public LanguageModel {
 public:
  Llama(const json& config, std::string folder, DType dtype, spool::Generator& rng)
      : folder_(std::move(folder)),
        sizes_(config),
        embedding_(config.at("vocab_size"), sizes_.width, rng, {.dtype = dtype}),
        norm_(sizes_.width, {.eps = sizes_.eps}),
        head_(config.value("tie_word_embeddings", false)
                  ? embedding_.Tied()
                  : nn::Linear(sizes_.width, config.at("vocab_size"), rng, {.bias = false, .dtype = dtype})) {
    while (std::ssize(layers_) < config.at("num_hidden_layers").get<int64_t>()) {
      layers_.emplace_back(sizes_, nn::LinearOptions{config.value("attention_bias", false), dtype},
                           nn::LinearOptions{config.value("mlp_bias", false), dtype});
    }
    max_tokens = config.at("max_position_embeddings");
    ReadTokens(config);
  }

  Tensor Hidden(const Tensor& tokens, const Caches& caches) const override {
    Tensor x = Cast(embedding_(tokens), DType::kF32);
    for (size_t i = 0; i < layers_.size(); ++i) x = layers_[i](x, sizes_, caches.empty() ? nullptr : &caches[i]);
    return norm_(x);
  }

  Tensor Logits(const Tensor& hidden) const override { return head_(hidden); }

  Caches NewCaches(int64_t capacity) const override {
    Caches caches;
    while (caches.size() < layers_.size()) caches.emplace_back(sizes_.key_heads, capacity, sizes_.head_width);
    return caches;
  }

  void Visit(nn::Visitor& visit) override {
    visit("model.embed_tokens", embedding_);
    visit("model.layers", layers_);
    visit("model.norm", norm_);
    visit("lm_head", head_);
  }

  std::vector<Projection*> Adapted() override {
    std::vector<Projection*> adapted;
    for (Layer& layer : layers_) adapted.insert(adapted.end(), {&layer.query, &layer.value});
    return adapted;
  }

  absl::Status Save(const std::string& folder) override {
    if (layers_.empty() || !layers_[0].query.adapter.has_value())
      return absl::InvalidArgumentError("--output saves adapters, so it needs a --text to learn from");
    const nn::Lora& adapter = *layers_[0].query.adapter;
    const int64_t rank = adapter.down.weight.shape()[0];
    // A URL may hold a secret.
    const json config = {{"peft_type", "LORA"},
                         {"task_type", "CAUSAL_LM"},
                         {"base_model_name_or_path", folder_.find("://") == std::string::npos ? json(folder_) : json()},
                         {"r", rank},
                         {"lora_alpha", adapter.scale * static_cast<double>(rank)},
                         {"target_modules", {"q_proj", "v_proj"}}};
    RETURN_IF_ERROR(
        nn::Save(*this, spool::JoinPath(folder, "adapter_model.safetensors"),
                 {.filter = [](const nn::NamedVariable& one) { return one.name.find(".lora_") != std::string::npos; },
                  .rename = [](const std::string& name) { return std::string(kAdapterPrefix) + name; }}));
    return spool::WriteFile(spool::JoinPath(folder, "adapter_config.json"),
                            config.dump(2, ' ', false, json::error_handler_t::replace) + "\n");
  }

 private:
  std::string folder_;
  Sizes sizes_;
  nn::Embedding embedding_;
  std::vector<Layer> layers_;
  nn::RmsNorm norm_;
  nn::Linear head_;
};

absl::Status LoadAdapters(LanguageModel& model, const std::string& folder) {
  RETURN_IF_ERROR(WithJson(spool::JoinPath(folder, "adapter_config.json"), [&](const json& config) {
    if (config.at("peft_type") != "LORA" || config.value("use_rslora", false) ||
        !config.value("alpha_pattern", json()).empty())
      return absl::UnimplementedError("these are not plain LoRA adapters");
    spool::Generator rng(0);
    const nn::SkipInit to_be_loaded;
    model.AddAdapters({.rank = config.at("r"), .alpha = config.at("lora_alpha")}, rng);
    return absl::OkStatus();
  }));
  struct {
    void Visit(nn::Visitor& visit) {
      for (auto& [name, variable] : all) visit(std::string(kAdapterPrefix) + name, variable);
    }
    std::vector<nn::NamedVariable> all;
  } adapters{nn::NamedParameters(model)};
  std::erase_if(adapters.all, [](const nn::NamedVariable& one) { return one.variable.frozen(); });
  return nn::Load(adapters, spool::JoinPath(folder, "adapter_model.safetensors")).status();
}

}  // namespace

absl::StatusOr<std::unique_ptr<LanguageModel>> LoadLlama(const std::string& folder, const LlamaOptions& options) {
  std::unique_ptr<LanguageModel> model;
  RETURN_IF_ERROR(WithJson(spool::JoinPath(folder, "config.json"), [&](const json& config) {
    RETURN_IF_ERROR(CheckSupported(config));
    const bool quantized = options.weights == DType::kI8;
    spool::Generator unused(0);
    const nn::SkipInit to_be_loaded;
    const Llama empty(config, folder, quantized ? DType::kF32 : options.weights, unused);
    model = std::make_unique<Llama>(quantized ? nn::Quantized(empty) : empty);
    return absl::OkStatus();
  }));
  // Older files hold the frequencies of the rotations too.
  const auto rename = [](const std::string& name) { return name.ends_with(".inv_freq") ? "" : name; };
  RETURN_IF_ERROR(nn::Load(*model, WeightsIn(folder), {.rename = rename}).status());
  if (!options.adapter.empty()) RETURN_IF_ERROR(LoadAdapters(*model, options.adapter));
  return model;
}
