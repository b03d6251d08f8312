// Fine-tunes a published GPT-2 on a text file with LoRA, lets it write, and saves it for `transformers`.
#include <spool/spool.h>
#ifdef SPOOL_HAS_REMOTE
#include <spool/plugin/remote.h>
#endif

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <filesystem>
#include <string>
#include <vector>

#include "command_line.h"
#include "model.h"
#include "text_file.h"
#include "tokenizer.h"

ABSL_FLAG(std::string, model, "distilgpt2", "the folder or URL of the model's files, as Hugging Face publishes them");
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

absl::Status FineTune(Gpt2& model, const Tokenizer& tokenizer, spool::Generator& rng) {
  const std::string path = absl::GetFlag(FLAGS_text);
  const absl::StatusOr<std::string> text = ReadText(path);
  RETURN_IF_ERROR(text.status());
  const absl::StatusOr<std::vector<int64_t>> tokens = tokenizer.Encode(*text);
  RETURN_IF_ERROR(tokens.status());
  if (tokens->size() < 2) return Invalid(spool::DisplayPath(path) + " has too little text to learn from");
  const int64_t context = std::min<int64_t>(absl::GetFlag(FLAGS_context), std::ssize(*tokens) - 1);
  if (context < 1 || context > model.max_tokens())
    return Invalid(absl::StrFormat("--context must be from 1 to %d", model.max_tokens()));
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
      std::vector<Past> past;
      const Tensor next = model(Slice(batch, 1, 0, -1), past);
      return spool::WithAux{CrossEntropy(Flatten(next, 0, 1), Flatten(Slice(batch, 1, 1, context + 1))), next};
    });
    RETURN_IF_ERROR(loss.status());
    absl::PrintF("step %d  loss %.5f\n", step, loss.Item<double>().value_or(0));
    if (recording) record[absl::StrFormat("batch.%d", step)] = batch;
    if (recording && step == 1) record["logits"] = logits;
  }
  model.MergeAdapters();
  return recording ? SaveNpz(record, absl::GetFlag(FLAGS_record)) : absl::OkStatus();
}

absl::Status Write(const Gpt2& model, const Tokenizer& tokenizer, std::vector<int64_t> unread, spool::Generator& rng) {
  constexpr int64_t kCandidates = 40;
  const double temperature = absl::GetFlag(FLAGS_temperature);
  const int64_t count = std::min<int64_t>(absl::GetFlag(FLAGS_tokens), model.max_tokens() - std::ssize(unread) + 1);
  std::vector<Past> past;
  absl::PrintF("%s", absl::GetFlag(FLAGS_prompt));
  for (int64_t i = 0; i < count; ++i) {
    const Tensor logits = Select(model(Unsqueeze(spool::CopyOf(unread), 0), past), 1, -1);
    const auto [best, tokens] = TopK(logits, temperature > 0 ? kCandidates : 1);
    const Tensor choice = spool::nn::Categorical(temperature > 0 ? best / temperature : best).Sample(rng);
    const absl::StatusOr<int64_t> token = Take(tokens, choice, 1).Item<int64_t>();
    RETURN_IF_ERROR(token.status());
    if (*token == tokenizer.end_of_text()) break;
    absl::PrintF("%s", tokenizer.Decode(*token));
    std::fflush(stdout);
    unread = {*token};
  }
  absl::PrintF("\n");
  return absl::OkStatus();
}

// Done before the fine-tuning, so that a bad folder costs none of that.
absl::Status PrepareOutput(const std::string& model, const std::string& output) {
  std::error_code not_local;
  if (std::filesystem::equivalent(model, output, not_local))
    return Invalid("--output must not be the folder of --model");
  const absl::StatusOr<spool::FileSystem*> files = spool::FindFileSystem(output);
  if (const absl::Status made = files.ok() ? (*files)->MakeDirectory(output) : files.status(); !made.ok())
    return {made.code(), absl::StrFormat("cannot write to %s: %s", spool::DisplayPath(output), made.message())};
  for (const char* name : {"config.json", "generation_config.json", "vocab.json", "merges.txt", "tokenizer.json",
                           "tokenizer_config.json"}) {
    const absl::StatusOr<std::string> contents = spool::ReadFile(spool::JoinPath(model, name));
    // A store that may not be listed refuses a name that it does not have.
    if (absl::IsNotFound(contents.status()) || absl::IsPermissionDenied(contents.status())) continue;
    RETURN_IF_ERROR(contents.ok() ? spool::WriteFile(spool::JoinPath(output, name), *contents) : contents.status());
  }
  return absl::OkStatus();
}

absl::Status Run() {
  const std::string folder = absl::GetFlag(FLAGS_model);
  const std::string output = absl::GetFlag(FLAGS_output);
  if (absl::GetFlag(FLAGS_steps) < 0 || absl::GetFlag(FLAGS_tokens) < 0 || !(absl::GetFlag(FLAGS_temperature) >= 0)) {
    return Invalid("--steps, --tokens and --temperature must not be negative");
  }
#ifdef SPOOL_HAS_REMOTE
  RETURN_IF_ERROR(spool::EnableRemoteFiles());
#endif
  absl::StatusOr<Gpt2> model = Gpt2::Load(folder);
  if (absl::IsNotFound(model.status())) {
    return absl::NotFoundError(absl::StrFormat(
        "%s\nscripts/fetch-gpt2 downloads the model, or name its folder with --model.", model.status().message()));
  }
  RETURN_IF_ERROR(model.status());
  const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Load(folder);
  RETURN_IF_ERROR(tokenizer.status());
  absl::StatusOr<std::vector<int64_t>> prompt = tokenizer->Encode(absl::GetFlag(FLAGS_prompt));
  RETURN_IF_ERROR(prompt.status());
  if (prompt->empty()) prompt->push_back(tokenizer->end_of_text());
  if (std::ssize(*prompt) > model->max_tokens())
    return Invalid(absl::StrFormat("--prompt has more than %d tokens", model->max_tokens()));
  if (!output.empty()) RETURN_IF_ERROR(PrepareOutput(folder, output));

  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  if (!absl::GetFlag(FLAGS_text).empty()) RETURN_IF_ERROR(FineTune(*model, *tokenizer, rng));
  if (!output.empty()) {
    RETURN_IF_ERROR(model->Save(output));
    absl::PrintF("saved the model in %s\n", output);
  }
  return Write(*model, *tokenizer, *prompt, rng);
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(argc, argv,
                    {"gpt2",
                     "Fine-tunes GPT-2 on a text file, and lets it write.",
                     {"model", "text", "steps", "batch", "context", "rank", "learning_rate", "prompt", "tokens",
                      "temperature", "output", "record", "seed"}},
                    Run);
}
