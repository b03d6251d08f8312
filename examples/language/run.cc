#include "run.h"

#ifdef SPOOL_HAS_REMOTE
#include <spool/plugin/remote.h>
#endif

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <chrono>
#include <filesystem>

#include "command_line.h"
#include "text_file.h"
#include "tokenizer.h"

ABSL_FLAG(std::string, text, "", "a text file to learn from. Without one, the model only writes");
ABSL_FLAG(int, steps, 100, "steps of fine-tuning");
ABSL_FLAG(int, batch, 4, "passages in a step");
ABSL_FLAG(int, context, 64, "tokens in a passage");
ABSL_FLAG(int, rank, 8, "the rank of the LoRA corrections");
ABSL_FLAG(double, learning_rate, 1e-3, "that of AdamW");
ABSL_FLAG(std::string, prompt, "", "the text to continue");
ABSL_FLAG(int, tokens, 40, "the most tokens to write");
ABSL_FLAG(double, temperature, 0.8, "0 takes the likeliest token each time");
ABSL_FLAG(std::string, output, "", "a folder to save the fine-tuned model in");
ABSL_FLAG(std::string, record, "", "an npz file for the tokens, the batches, and the first adapters and logits");
ABSL_FLAG(std::string, score, "", "a text file to give the perplexity of, in place of writing");
ABSL_FLAG(bool, timing, false, "say how long the prompt and each token took");
ABSL_FLAG(uint64_t, seed, 0, "seeds the adapters, the order of the passages and the writing");

namespace {

using spool::Tensor;

absl::Status Invalid(const std::string& message) { return absl::InvalidArgumentError(message); }

// Each row has one more token than the model sees. The last row ends where the text does.
Tensor Passages(const std::vector<int64_t>& tokens, int64_t context) {
  const int64_t last_start = std::ssize(tokens) - 1 - context;
  const Tensor starts = Minimum(spool::Arange(0, last_start + context, context), last_start);
  return Take(spool::CopyOf(tokens), Unsqueeze(starts, 1) + spool::Arange(context + 1));
}

absl::StatusOr<std::vector<int64_t>> TokensOf(const std::string& path, const LanguageModel& model,
                                              const Tokenizer& tokenizer) {
  const absl::StatusOr<std::string> text = ReadText(path);
  RETURN_IF_ERROR(text.status());
  absl::StatusOr<std::vector<int64_t>> tokens = tokenizer.Encode(*text);
  RETURN_IF_ERROR(tokens.status());
  if (tokens->size() < 2) return Invalid(spool::DisplayPath(path) + " has too little text");
  const int64_t context = std::min<int64_t>(absl::GetFlag(FLAGS_context), std::ssize(*tokens) - 1);
  if (context < 1 || context > model.max_tokens)
    return Invalid(absl::StrFormat("--context must be from 1 to %d", model.max_tokens));
  return tokens;
}

absl::Status FineTune(LanguageModel& model, const Tokenizer& tokenizer, spool::Generator& rng) {
  const absl::StatusOr<std::vector<int64_t>> tokens = TokensOf(absl::GetFlag(FLAGS_text), model, tokenizer);
  RETURN_IF_ERROR(tokens.status());
  const int64_t context = std::min<int64_t>(absl::GetFlag(FLAGS_context), std::ssize(*tokens) - 1);
  absl::PrintF("learning from %d tokens\n", tokens->size());

  const int rank = absl::GetFlag(FLAGS_rank);
  model.AddAdapters({.rank = rank, .alpha = 2.0 * rank}, rng);
  spool::nn::AdamW adam(spool::nn::Parameters(model), {.learning_rate = absl::GetFlag(FLAGS_learning_rate)},
                        {.clip_norm = 1});
  spool::nn::BatchStream stream({Passages(*tokens, context)}, rng, {.size = absl::GetFlag(FLAGS_batch)});
  spool::TensorMap record = {{"tokens", spool::CopyOf(*tokens)}};
  for (const auto& [name, variable] : spool::nn::NamedParameters(model)) {
    if (!variable.frozen()) record[name] = variable;
  }

  const bool recording = !absl::GetFlag(FLAGS_record).empty();
  for (int step = 1; step <= absl::GetFlag(FLAGS_steps); ++step) {
    const Tensor batch = stream.Next()[0];
    const auto [loss, logits] = adam.Minimize([&] {
      const Tensor next = model.Logits(model.Hidden(Slice(batch, 1, 0, -1), {}));
      return spool::WithAux{CrossEntropy(Flatten(next, 0, 1), Flatten(Slice(batch, 1, 1, context + 1))), next};
    });
    RETURN_IF_ERROR(loss.status());
    absl::PrintF("step %d  loss %.5f\n", step, loss.Item<double>().value_or(0));
    if (recording) record[absl::StrFormat("batch.%d", step)] = batch;
    if (recording && step == 1) record["logits"] = logits;
  }
  return recording ? SaveNpz(record, absl::GetFlag(FLAGS_record)) : absl::OkStatus();
}

absl::Status Score(const LanguageModel& model, const Tokenizer& tokenizer) {
  const absl::StatusOr<std::vector<int64_t>> tokens = TokensOf(absl::GetFlag(FLAGS_score), model, tokenizer);
  RETURN_IF_ERROR(tokens.status());
  const Tensor all = spool::CopyOf(*tokens);
  const int64_t context = absl::GetFlag(FLAGS_context);
  Tensor total = spool::Zeros({}, spool::DType::kF64);
  for (int64_t first = 0; first + 1 < all.size(); first += context) {
    const Tensor passage = Slice(all, 0, first, first + context + 1);
    const Tensor logits = model.Logits(model.Hidden(Unsqueeze(Slice(passage, 0, 0, -1), 0), {}));
    total += CrossEntropy(Squeeze(logits, 0), Slice(passage, 0, 1, passage.size())) * (passage.size() - 1);
  }
  const absl::StatusOr<double> perplexity = Exp(total / (all.size() - 1)).Item<double>();
  if (perplexity.ok()) absl::PrintF("perplexity %.4f over %d tokens\n", *perplexity, all.size());
  return perplexity.status();
}

// Done before the fine-tuning, so that a bad folder costs none of that.
absl::Status PrepareOutput(const std::string& model, const std::string& output,
                           const std::vector<std::string>& copied) {
  std::error_code not_local;
  if (std::filesystem::equivalent(model, output, not_local))
    return Invalid("--output must not be the folder of --model");
  const absl::StatusOr<spool::FileSystem*> files = spool::FindFileSystem(output);
  if (const absl::Status made = files.ok() ? (*files)->MakeDirectory(output) : files.status(); !made.ok())
    return {made.code(), absl::StrFormat("cannot write to %s: %s", spool::DisplayPath(output), made.message())};
  for (const std::string& name : copied) {
    const absl::StatusOr<std::string> contents = spool::ReadFile(spool::JoinPath(model, name));
    // A store that may not be listed refuses a name that it does not have.
    if (absl::IsNotFound(contents.status()) || absl::IsPermissionDenied(contents.status())) continue;
    RETURN_IF_ERROR(contents.ok() ? spool::WriteFile(spool::JoinPath(output, name), *contents) : contents.status());
  }
  return absl::OkStatus();
}

absl::Status Write(const LanguageModel& model, const Tokenizer& tokenizer, const std::vector<int64_t>& prompt,
                   spool::Generator& rng) {
  constexpr int64_t kCandidates = 40;
  const double temperature = absl::GetFlag(FLAGS_temperature);
  const int64_t count = std::min<int64_t>(absl::GetFlag(FLAGS_tokens), model.max_tokens - std::ssize(prompt) + 1);
  const LanguageModel::Caches caches = model.NewCaches(std::ssize(prompt) + count);
  std::vector<double> milliseconds;
  Tensor unread = Unsqueeze(spool::CopyOf(prompt), 0);
  absl::PrintF("%s", absl::GetFlag(FLAGS_prompt));
  for (int64_t i = 0; i < count; ++i) {
    const auto begun = std::chrono::steady_clock::now();
    const Tensor logits = model.Logits(Select(model.Hidden(unread, caches), 1, -1));
    const auto [best, tokens] = TopK(logits, temperature > 0 ? std::min(kCandidates, logits.dim(1)) : 1);
    unread = Take(tokens, spool::nn::Categorical(temperature > 0 ? best / temperature : best).Sample(rng), 1);
    const absl::StatusOr<int64_t> token = unread.Item<int64_t>();
    RETURN_IF_ERROR(token.status());
    milliseconds.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begun).count());
    if (std::ranges::count(model.end_tokens, *token) > 0) break;
    absl::PrintF("%s", tokenizer.Decode(*token));
    std::fflush(stdout);
  }
  absl::PrintF("\n");
  if (absl::GetFlag(FLAGS_timing) && milliseconds.size() > 1) {
    std::sort(milliseconds.begin() + 1, milliseconds.end());
    absl::PrintF("%.1f ms for %d tokens of the prompt, and a median of %.2f ms for each further token\n",
                 milliseconds[0], prompt.size(), milliseconds[(milliseconds.size() + 1) / 2]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunLanguageModel(const std::string& folder, LoadModel load) {
  const std::string output = absl::GetFlag(FLAGS_output);
  if (absl::GetFlag(FLAGS_steps) < 0 || absl::GetFlag(FLAGS_tokens) < 0 || !(absl::GetFlag(FLAGS_temperature) >= 0)) {
    return Invalid("--steps, --tokens and --temperature must not be negative");
  }
#ifdef SPOOL_HAS_REMOTE
  RETURN_IF_ERROR(spool::EnableRemoteFiles());
#endif
  // The tokenizer comes first, so that what reading it takes is free again for the weights.
  const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Load(folder);
  if (absl::IsNotFound(tokenizer.status())) {
    return absl::NotFoundError(absl::StrFormat(
        "%s\nscripts/fetch-model downloads a model, or name its folder with --model.", tokenizer.status().message()));
  }
  RETURN_IF_ERROR(tokenizer.status());
  const absl::StatusOr<std::unique_ptr<LanguageModel>> loaded = load();
  RETURN_IF_ERROR(loaded.status());
  LanguageModel& model = **loaded;
  absl::StatusOr<std::vector<int64_t>> prompt = tokenizer->Encode(absl::GetFlag(FLAGS_prompt));
  RETURN_IF_ERROR(prompt.status());
  if (prompt->empty()) prompt->push_back(model.start_token);
  if (std::ssize(*prompt) > model.max_tokens)
    return Invalid(absl::StrFormat("--prompt has more than %d tokens", model.max_tokens));
  if (!output.empty()) RETURN_IF_ERROR(PrepareOutput(folder, output, model.CopiedFiles()));

  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  if (!absl::GetFlag(FLAGS_text).empty()) RETURN_IF_ERROR(FineTune(model, *tokenizer, rng));
  if (!output.empty()) {
    RETURN_IF_ERROR(model.Save(output));
    absl::PrintF("saved the model in %s\n", output);
  }
  if (!absl::GetFlag(FLAGS_score).empty()) return Score(model, *tokenizer);
  return Write(model, *tokenizer, *prompt, rng);
}
