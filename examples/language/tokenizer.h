// Byte-level byte-pair encoding, as GPT-2, SmolLM and Llama 3 use it.
#pragma once

#include <absl/status/statusor.h>
#include <nlohmann/json_fwd.hpp>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pattern.h"

class Tokenizer {
 public:
  // From tokenizer.json, or else from GPT-2's vocab.json and merges.txt.
  static absl::StatusOr<Tokenizer> Load(const std::string& folder);

  // An added token in the text, such as "<|endoftext|>", is that one token.
  absl::StatusOr<std::vector<int64_t>> Encode(std::string_view text) const;
  // Its bytes, which may be only part of a character.
  std::string Decode(int64_t token) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t token;
  };

  // These throw the errors of the JSON library too.
  absl::Status Read(const nlohmann::json& file);
  absl::Status ReadModel(const nlohmann::json& model);
  absl::Status ReadPreTokenizer(const nlohmann::json& step);
  absl::Status ReadPostProcessor(const nlohmann::json& step);

  // Cuts `text` with each of the splitters from `first`.
  absl::Status EncodePiece(std::string_view text, size_t first, std::vector<int64_t>& tokens) const;
  void EncodeWord(std::string_view word, std::vector<int64_t>& tokens) const;

  std::map<int32_t, std::string> bytes_;
  // A byte that has no token, -1 here, is left out.
  std::array<int32_t, 256> of_byte_ = {};
  std::map<std::pair<int32_t, int32_t>, Merge> merges_;
  // The added tokens, and the words that are taken whole whatever the merges say.
  std::map<std::string, int32_t, std::less<>> added_, whole_;
  std::vector<Pattern> splitters_;
  std::vector<int64_t> prefix_;
};
