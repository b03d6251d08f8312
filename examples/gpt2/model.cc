#include "model.h"

#include <nlohmann/json.hpp>

#include "command_line.h"
#include "text_file.h"

namespace {

namespace nn = spool::nn;
using spool::Tensor;
using spool::Variable;

constexpr std::string_view kPrefix = "transformer.";

// The published projections are [in, out].
Tensor InOtherLayout(const std::string& name, const Tensor& tensor) {
  return name.find(".c_") != std::string::npos && tensor.rank() == 2 ? Transpose(tensor) : tensor;
}

absl::StatusOr<Gpt2> FromConfig(const std::string& path) try {
  constexpr int64_t kMaxLayers = 1000;
  const absl::StatusOr<std::string> text = ReadText(path);
  RETURN_IF_ERROR(text.status());
  const auto config = nlohmann::json::parse(*text);
  if (config.at("model_type") != "gpt2" || config.value("activation_function", "gelu_new") != "gelu_new" ||
      !config.value("scale_attn_weights", true) || config.value("scale_attn_by_inverse_layer_idx", false) ||
      !config.value("tie_word_embeddings", true) || config.at("n_layer") > kMaxLayers ||
      config.at("n_embd") > INT32_MAX) {
    return absl::UnimplementedError(spool::DisplayPath(path) + ": this is not the plain GPT-2 architecture");
  }
  const int64_t width = config.at("n_embd");
  const int64_t inner =
      config.value("n_inner", nlohmann::json()).is_null() ? 4 * width : config.at("n_inner").get<int64_t>();
  const double eps = config.value("layer_norm_epsilon", 1e-5);
  Gpt2 model{.embeddings = Variable(spool::Zeros({config.at("vocab_size"), width})),
             .positions = Variable(spool::Zeros({config.at("n_positions"), width})),
             .blocks = {},
             .ln_f = nn::LayerNorm(width, {.eps = eps})};
  while (std::ssize(model.blocks) < config.at("n_layer").get<int64_t>())
    model.blocks.emplace_back(width, inner, config.at("n_head"), eps);
  return model;
} catch (const nlohmann::json::exception& error) {
  return absl::InvalidArgumentError(spool::DisplayPath(path) + ": " + error.what());
}

}  // namespace

Projection::Projection(int64_t in, int64_t out)
    : linear(Variable(spool::Zeros({out, in})), Variable(spool::Zeros(out))) {}

void Projection::Visit(nn::Visitor& visit) {
  linear.Visit(visit);
  visit("adapter", adapter);
}

Block::Block(int64_t width, int64_t inner, int64_t head_count, double eps)
    : heads(head_count),
      ln_1(width, {.eps = eps}),
      ln_2(width, {.eps = eps}),
      attention_in(width, 3 * width),
      attention_out(width, width),
      up(width, inner),
      down(inner, width) {}

Tensor Block::operator()(const Tensor& x, Past& past) const {
  Tensor parts[3];
  Unstack(Permute(Reshape(attention_in(ln_1(x)), {x.dim(0), x.dim(1), 3, heads, -1}), {2, 0, 3, 1, 4}), 0, parts);
  const auto& [queries, keys, values] = parts;
  past = past.keys.defined() ? Past{spool::Concat({past.keys, keys}, 2), spool::Concat({past.values, values}, 2)}
                             : Past{keys, values};
  const Tensor mixed = Attention(queries, past.keys, past.values, {.causal = true, .align_last = true});
  const Tensor attended = x + attention_out(Reshape(Transpose(mixed, 1, 2), x.shape()));
  return attended + down(Gelu(up(ln_2(attended)), {.approximate = true}));
}

void Block::Visit(nn::Visitor& visit) {
  visit("ln_1", ln_1);
  visit("attn.c_attn", attention_in);
  visit("attn.c_proj", attention_out);
  visit("ln_2", ln_2);
  visit("mlp.c_fc", up);
  visit("mlp.c_proj", down);
}

absl::StatusOr<Gpt2> Gpt2::Load(const std::string& folder) {
  absl::StatusOr<Gpt2> model = FromConfig(spool::JoinPath(folder, "config.json"));
  RETURN_IF_ERROR(model.status());
  // Saving writes the one file, and leaves an older index where it is.
  absl::StatusOr<spool::TensorMap> tensors = spool::LoadTensors(spool::JoinPath(folder, "model.safetensors"));
  const std::string index = spool::JoinPath(folder, "model.safetensors.index.json");
  if (absl::IsNotFound(tensors.status()) && spool::FindFileSystem(index).value()->Stat(index).ok())
    tensors = spool::LoadTensors(index);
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

absl::Status Gpt2::Save(const std::string& folder) const {
  spool::TensorMap tensors;
  for (const auto& [name, tensor] : nn::StateDict(*this))
    tensors[std::string(kPrefix) + name] = InOtherLayout(name, tensor);
  return SaveSafetensors(tensors, spool::JoinPath(folder, "model.safetensors"));
}

Tensor Gpt2::operator()(const Tensor& tokens, std::vector<Past>& past) const {
  past.resize(blocks.size());
  const int64_t earlier = past.empty() ? 0 : past[0].keys.dim(2);
  Tensor x = Take(embeddings, tokens) + Slice(positions, 0, earlier, earlier + tokens.dim(1));
  for (size_t i = 0; i < blocks.size(); ++i) x = blocks[i](x, past[i]);
  return Linear(ln_f(x), embeddings);
}

void Gpt2::Visit(nn::Visitor& visit) {
  visit("wte.weight", embeddings);
  visit("wpe.weight", positions);
  visit("h", blocks);
  visit("ln_f", ln_f);
}

void Gpt2::AddAdapters(const nn::LoraOptions& options, spool::Generator& rng) {
  nn::SetFrozen(*this, true);
  for (Block& block : blocks) block.attention_in.adapter.emplace(block.attention_in.linear, rng, options);
}

void Gpt2::MergeAdapters() {
  for (Block& block : blocks) {
    Projection& projection = block.attention_in;
    if (projection.adapter.has_value()) projection.linear = std::exchange(projection.adapter, std::nullopt)->Merged();
  }
}
