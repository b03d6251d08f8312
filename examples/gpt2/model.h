// GPT-2 (Radford and others, 2019), with the names of its weights on Hugging Face. It has no dropout.
#pragma once

#include "language/language_model.h"

// From config.json and model.safetensors, or its index of shards. Fine-tuning corrects the projection into each
// attention, and saving merges that into a whole model that `transformers` loads.
absl::StatusOr<std::unique_ptr<LanguageModel>> LoadGpt2(const std::string& folder);
