// Continues a prompt with a published model of Llama's architecture, and fine-tunes it with LoRA.
#include <absl/flags/flag.h>

#include "command_line.h"
#include "language/run.h"
#include "model.h"

ABSL_FLAG(std::string, model, "SmolLM2-135M-Instruct",
          "the folder or URL of the model's files, as Hugging Face publishes them");
ABSL_FLAG(std::string, weights, "f32", "f32, bf16 or i8");
ABSL_FLAG(std::string, adapter, "", "a folder of adapters, as --output writes it");

namespace {

absl::Status Run() {
  const std::string folder = absl::GetFlag(FLAGS_model);
  for (const spool::DType dtype : {spool::DType::kF32, spool::DType::kBF16, spool::DType::kI8}) {
    if (ToString(dtype) == absl::GetFlag(FLAGS_weights))
      return RunLanguageModel(folder, [&] { return LoadLlama(folder, {dtype, absl::GetFlag(FLAGS_adapter)}); });
  }
  return absl::InvalidArgumentError("--weights must be f32, bf16 or i8");
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(argc, argv,
                    {"llama",
                     "Continues a prompt, and fine-tunes on a text file.",
                     {"model", "weights", "adapter", LANGUAGE_MODEL_FLAGS}},
                    Run);
}
