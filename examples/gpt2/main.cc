// Fine-tunes a published GPT-2 on a text file with LoRA, lets it write, and saves it for `transformers`.
#include <absl/flags/flag.h>

#include "command_line.h"
#include "language/run.h"
#include "model.h"

ABSL_FLAG(std::string, model, "distilgpt2", "the folder or URL of the model's files, as Hugging Face publishes them");

int main(int argc, char** argv) {
  return RunExample(
      argc, argv, {"gpt2", "Fine-tunes GPT-2 on a text file, and lets it write.", {"model", LANGUAGE_MODEL_FLAGS}}, [] {
        const std::string folder = absl::GetFlag(FLAGS_model);
        return RunLanguageModel(folder, [&] { return LoadGpt2(folder); });
      });
}
