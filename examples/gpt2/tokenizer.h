// GPT-2's byte-level byte-pair encoding.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

class Tokenizer {
 public:
  // From vocab.json and merges.txt.
  static absl::StatusOr<Tokenizer> Load(const std::string& folder);

  // "<|endoftext|>" in the text is that one token.
  absl::StatusOr<std::vector<int64_t>> Encode(std::string_view text) const;
  // Its bytes, which may be only part of a character.
  std::string Decode(int64_t token) const;

  int64_t end_of_text() const { return end_of_text_; }

 private:
  struct Merge {
    int64_t rank;
    int64_t token;
  };

  void EncodeWord(std::string_view word, std::vector<int64_t>& tokens) const;

  std::map<int64_t, std::string> bytes_;
  std::array<int64_t, 256> of_byte_ = {};
  std::map<std::pair<int64_t, int64_t>, Merge> merges_;
  int64_t end_of_text_ = 0;
};
