// Llama (Touvron and others, 2023), with the names of its weights on Hugging Face.
#pragma once

#include "language/language_model.h"

struct LlamaOptions {
  // That of the matrices: f32, bf16 or i8. Activations are f32.
  spool::DType weights = spool::DType::kF32;
  // A folder of adapters that it has saved.
  std::string adapter = {};
};

// From config.json and model.safetensors, or its index of shards. Fine-tuning corrects the queries and the values, and
// saving writes only those adapters, as `peft` loads them.
absl::StatusOr<std::unique_ptr<LanguageModel>> LoadLlama(const std::string& folder, const LlamaOptions& options);
