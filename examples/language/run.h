// One run of a language model's program, as its flags say: it scores a text, is fine-tuned, is saved, and writes.
#pragma once

#include "language_model.h"

using LoadModel = absl::FunctionRef<absl::StatusOr<std::unique_ptr<LanguageModel>>()>;

// `load` gives the model that is in `folder`.
absl::Status RunLanguageModel(const std::string& folder, LoadModel load);

// Those flags, for a Usage.
#define LANGUAGE_MODEL_FLAGS                                                                                          \
  "prompt", "tokens", "temperature", "score", "text", "steps", "batch", "context", "rank", "learning_rate", "output", \
      "record", "timing", "seed"
