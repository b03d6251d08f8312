#include "tokenizer.h"

#include <spool/io/path.h>

#include <absl/strings/str_split.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <nlohmann/json.hpp>

#include <memory>
#include <pcre2.h>
#include <queue>

#include "command_line.h"
#include "text_file.h"

namespace {

constexpr const char* kEndOfText = "<|endoftext|>";
// A contraction, a run of letters, of digits or of other marks with the space before it, or spaces.
constexpr std::string_view kWords =
    R"('(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\p{White_Space}\p{L}\p{N}]++|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

// The files write each byte as a printable character: itself if it is one, and else the next one from U+0100.
std::array<std::string, 256> ByteLetters() {
  std::array<std::string, 256> letters;
  int spare = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const int code = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : spare++;
    letters[byte] = code < 0x80
                        ? std::string{static_cast<char>(code)}
                        : std::string{static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 0x3F))};
  }
  return letters;
}

}  // namespace

absl::StatusOr<Tokenizer> Tokenizer::Load(const std::string& folder) {
  const absl::StatusOr<std::string> vocabulary_text = ReadText(spool::JoinPath(folder, "vocab.json"));
  const absl::StatusOr<std::string> merges = ReadText(spool::JoinPath(folder, "merges.txt"));
  RETURN_IF_ERROR(vocabulary_text.status());
  RETURN_IF_ERROR(merges.status());
  const auto vocabulary = nlohmann::json::parse(*vocabulary_text, nullptr, /*allow_exceptions=*/false);

  Tokenizer tokenizer;
  bool whole = true;
  const auto token_of = [&](const std::string& letters) -> int64_t {
    const auto found = vocabulary.find(letters);
    whole &= found != vocabulary.end() && found->is_number_integer();
    return whole ? found->get<int64_t>() : 0;
  };
  const std::array<std::string, 256> letters = ByteLetters();
  for (int byte = 0; byte < 256; ++byte)
    tokenizer.bytes_[tokenizer.of_byte_[byte] = token_of(letters[byte])] = std::string(1, static_cast<char>(byte));
  tokenizer.end_of_text_ = token_of(kEndOfText);
  for (const absl::string_view line : absl::StrSplit(*merges, '\n', absl::SkipEmpty())) {
    if (line.substr(0, 8) == "#version") continue;
    const std::pair<std::string, std::string> parts = absl::StrSplit(line, ' ');
    const std::pair pair(token_of(parts.first), token_of(parts.second));
    const int64_t merged = token_of(parts.first + parts.second);
    tokenizer.merges_.emplace(pair, Merge{std::ssize(tokenizer.merges_), merged});
    tokenizer.bytes_[merged] = tokenizer.bytes_[pair.first] + tokenizer.bytes_[pair.second];
  }
  if (!whole)
    return absl::InvalidArgumentError(spool::DisplayPath(folder) +
                                      ": vocab.json and merges.txt are not those of a GPT-2 tokenizer");
  return tokenizer;
}

std::string Tokenizer::Decode(int64_t token) const { return bytes_.contains(token) ? bytes_.at(token) : ""; }

// Merges neighbours, the pair of the lowest rank first. With a queue, a very long word takes no longer for each byte.
void Tokenizer::EncodeWord(std::string_view word, std::vector<int64_t>& tokens) const {
  std::map<size_t, int64_t> parts;
  for (const unsigned char byte : word) parts.emplace(parts.size(), of_byte_[byte]);
  const auto merge_at = [&](auto part) -> const Merge* {
    if (part == parts.end() || std::next(part) == parts.end()) return nullptr;
    const auto found = merges_.find({part->second, std::next(part)->second});
    return found != merges_.end() ? &found->second : nullptr;
  };
  std::priority_queue<std::pair<int64_t, size_t>, std::vector<std::pair<int64_t, size_t>>, std::greater<>> candidates;
  const auto offer = [&](auto part) {
    if (const Merge* merge = merge_at(part)) candidates.emplace(merge->rank, part->first);
  };
  for (auto part = parts.begin(); part != parts.end(); ++part) offer(part);
  while (!candidates.empty()) {
    const auto [rank, position] = candidates.top();
    candidates.pop();
    const auto part = parts.find(position);
    const Merge* merge = merge_at(part);
    if (merge == nullptr || merge->rank != rank) continue;
    part->second = merge->token;
    parts.erase(std::next(part));
    offer(part);
    if (part != parts.begin()) offer(std::prev(part));
  }
  for (const auto& [position, token] : parts) tokens.push_back(token);
}

absl::StatusOr<std::vector<int64_t>> Tokenizer::Encode(std::string_view text) const {
  int error = 0;
  size_t where = 0;
  const std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> words(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(kWords.data()), kWords.size(), PCRE2_UTF | PCRE2_ANCHORED, &error,
                    &where, nullptr),
      pcre2_code_free);
  if (words == nullptr) return absl::UnimplementedError("the tokenizer needs PCRE2 10.40 or later, with Unicode");
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);

  std::vector<int64_t> tokens;
  for (const absl::string_view document : absl::StrSplit(absl::string_view(text.data(), text.size()), kEndOfText)) {
    for (size_t start = 0; start < document.size();) {
      if (pcre2_match(words.get(), reinterpret_cast<PCRE2_SPTR>(document.data()), document.size(), start,
                      start > 0 ? PCRE2_NO_UTF_CHECK : 0, match.get(), nullptr) < 0) {
        return absl::InvalidArgumentError("the text is not UTF-8");
      }
      const size_t end = pcre2_get_ovector_pointer(match.get())[1];
      EncodeWord({document.data() + start, end - start}, tokens);
      start = end;
    }
    tokens.push_back(end_of_text_);
  }
  if (!tokens.empty()) tokens.pop_back();
  return tokens;
}
