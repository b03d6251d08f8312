#include "language_model.h"

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "command_line.h"
#include "text_file.h"

Projection::Projection(int64_t in, int64_t out, const spool::nn::LinearOptions& options) : linear({}, {}) {
  const spool::nn::SkipInit to_be_loaded;
  spool::Generator unused(0);
  linear = spool::nn::Linear(in, out, unused, options);
}

void Projection::Visit(spool::nn::Visitor& visit) {
  linear.Visit(visit);
  if (!adapter.has_value()) return;
  visit("lora_A", adapter->down);
  visit("lora_B", adapter->up);
}

spool::Tensor Attend(const spool::Tensor& query, const spool::Tensor& key, const spool::Tensor& value,
                     const spool::nn::KeyValueCache* cache) {
  const spool::Tensor mixed =
      cache != nullptr ? cache->Attend(query, key, value) : Attention(query, key, value, {.causal = true});
  return Flatten(Transpose(mixed, 1, 2), 2);
}

void LanguageModel::AddAdapters(const spool::nn::LoraOptions& options, spool::Generator& rng) {
  if (Adapted().empty() || Adapted()[0]->adapter.has_value()) return;
  spool::nn::SetFrozen(*this, true);
  for (Projection* projection : Adapted()) projection->adapter.emplace(projection->linear, rng, options);
}

void LanguageModel::ReadTokens(const nlohmann::json& config) {
  // A number is a list of one, and null of none.
  for (const nlohmann::json& token : config.value("eos_token_id", nlohmann::json())) end_tokens.push_back(token);
  for (const nlohmann::json& token : config.value("bos_token_id", nlohmann::json())) start_token = token;
}

absl::Status WithJson(const std::string& path, const std::function<absl::Status(const nlohmann::json&)>& read) {
  const absl::StatusOr<std::string> text = ReadText(path);
  RETURN_IF_ERROR(text.status());
  absl::Status status;
  try {
    status = read(nlohmann::json::parse(*text));
  } catch (const nlohmann::json::exception& error) {
    status = absl::InvalidArgumentError(error.what());
  }
  return {status.code(), absl::StrCat(spool::DisplayPath(path), ": ", status.message())};
}

// Saving writes the one file, and leaves an older index where it is.
std::string WeightsIn(const std::string& folder) {
  const std::string whole = spool::JoinPath(folder, "model.safetensors");
  const std::string index = whole + ".index.json";
  const absl::StatusOr<spool::FileSystem*> files = spool::FindFileSystem(folder);
  return files.ok() && !(*files)->Stat(whole).ok() && (*files)->Stat(index).ok() ? index : whole;
}
