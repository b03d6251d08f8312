#include "tokenizer.h"

#include <spool/io/path.h>

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <queue>

#include "command_line.h"
#include "text_file.h"

namespace {

using nlohmann::json;

// A contraction, a run of letters, of digits or of other marks with the space before it, or spaces.
constexpr char kWords[] = R"('(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s+(?!\S)|\s+)";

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

// What tokenizer.json would say.
absl::StatusOr<json> FromVocabularyAndMerges(const std::string& folder) {
  const absl::StatusOr<std::string> vocabulary = ReadText(spool::JoinPath(folder, "vocab.json"));
  RETURN_IF_ERROR(vocabulary.status());
  const absl::StatusOr<std::string> merges = ReadText(spool::JoinPath(folder, "merges.txt"));
  RETURN_IF_ERROR(merges.status());
  std::vector<std::string> lines = absl::StrSplit(*merges, '\n', absl::SkipEmpty());
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("#version"); });
  json file = {{"model", {{"type", "BPE"}, {"vocab", json::parse(*vocabulary)}, {"merges", lines}}},
               {"pre_tokenizer", {{"type", "ByteLevel"}, {"add_prefix_space", false}}}};
  file["added_tokens"][0] = {{"content", "<|endoftext|>"}, {"id", file["model"]["vocab"].at("<|endoftext|>")}};
  return file;
}

absl::Status Unsupported(const std::string& what) {
  return absl::UnimplementedError("only byte-level byte-pair encoding is supported, and not " + what);
}

}  // namespace

absl::StatusOr<Tokenizer> Tokenizer::Load(const std::string& folder) {
  Tokenizer tokenizer;
  absl::Status status;
  try {
    const absl::StatusOr<std::string> text = ReadText(spool::JoinPath(folder, "tokenizer.json"));
    const absl::StatusOr<json> file = text.ok() ? json::parse(*text) : FromVocabularyAndMerges(folder);
    RETURN_IF_ERROR(file.ok() || !absl::IsNotFound(file.status()) ? file.status() : text.status());
    status = tokenizer.Read(*file);
  } catch (const json::exception& error) {
    status = absl::InvalidArgumentError(error.what());
  }
  if (status.ok()) return tokenizer;
  return absl::Status(status.code(),
                      "the tokenizer in " + spool::DisplayPath(folder) + ": " + std::string(status.message()));
}

absl::Status Tokenizer::Read(const json& file) {
  if (!file.value("normalizer", json()).is_null()) return Unsupported("a normalizer");
  if (file.at("pre_tokenizer").dump().find(R"("type":"ByteLevel")") == std::string::npos)
    return Unsupported("SentencePiece");
  RETURN_IF_ERROR(ReadModel(file.at("model")));
  for (const json& token : file.value("added_tokens", json())) {
    if (token.value("lstrip", false) || token.value("rstrip", false) || token.value("single_word", false))
      return Unsupported("an added token that looks at its neighbours");
    added_[token.at("content")] = token.at("id");
    bytes_[token.at("id")] = token.at("content");
  }
  RETURN_IF_ERROR(ReadPreTokenizer(file.at("pre_tokenizer")));
  return ReadPostProcessor(file.value("post_processor", json()));
}

absl::Status Tokenizer::ReadModel(const json& model) {
  if (model.value("type", "BPE") != "BPE") return Unsupported(model.at("type").dump());
  const json& vocabulary = model.at("vocab");
  const std::array<std::string, 256> letters = ByteLetters();
  std::map<std::string_view, char> byte_of;
  for (int byte = 0; byte < 256; ++byte) {
    of_byte_[byte] = vocabulary.value(letters[byte], -1);
    byte_of[letters[byte]] = static_cast<char>(byte);
  }
  for (const auto& [spelling, token] : vocabulary.items()) {
    std::string& bytes = bytes_[token];
    for (std::string_view rest = spelling; !rest.empty();) {
      const std::string_view letter = rest.substr(0, static_cast<unsigned char>(rest[0]) < 0x80 ? 1 : 2);
      bytes += byte_of[letter];
      rest.remove_prefix(letter.size());
    }
    if (model.value("ignore_merges", false)) whole_[bytes] = token;
  }
  for (const json& merge : model.at("merges")) {
    using Parts = std::pair<std::string, std::string>;
    const Parts parts = merge.is_string() ? Parts(absl::StrSplit(merge.get<std::string>(), ' ')) : merge.get<Parts>();
    merges_.emplace(std::pair<int32_t, int32_t>(vocabulary.at(parts.first), vocabulary.at(parts.second)),
                    Merge{static_cast<int32_t>(merges_.size()), vocabulary.at(parts.first + parts.second)});
  }
  return absl::OkStatus();
}

absl::Status Tokenizer::ReadPreTokenizer(const json& step) {
  const std::string type = step.at("type");
  std::string expression;
  if (type == "Sequence") {
    for (const json& part : step.at("pretokenizers")) RETURN_IF_ERROR(ReadPreTokenizer(part));
  } else if (type == "Digits") {
    expression = step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)";
  } else if (type == "Split" && step.at("behavior") == "Isolated") {
    expression = step.at("pattern").at("Regex");
  } else if (type == "ByteLevel" && !step.value("add_prefix_space", true)) {
    expression = step.value("use_regex", true) ? kWords : "";
  } else {
    return Unsupported(step.dump(-1, ' ', /*ensure_ascii=*/true));
  }
  if (expression.empty()) return absl::OkStatus();
  const absl::StatusOr<Pattern> pattern = Pattern::Of(expression);
  if (pattern.ok()) splitters_.push_back(*pattern);
  return pattern.status();
}

// What a template puts after the text is left out, since the model is to go on from there.
absl::Status Tokenizer::ReadPostProcessor(const json& step) {
  if (step.is_null() || step.at("type") == "ByteLevel") return absl::OkStatus();
  if (step.at("type") == "Sequence") {
    for (const json& part : step.at("processors")) RETURN_IF_ERROR(ReadPostProcessor(part));
    return absl::OkStatus();
  }
  if (step.at("type") != "TemplateProcessing") return Unsupported(step.at("type").dump());
  for (const json& piece : step.at("single")) {
    if (!piece.contains("SpecialToken")) break;
    for (const json& token : step.at("special_tokens").at(piece["SpecialToken"].at("id").get<std::string>()).at("ids"))
      prefix_.push_back(token);
  }
  return absl::OkStatus();
}

std::string Tokenizer::Decode(int64_t token) const {
  const auto found = bytes_.find(static_cast<int32_t>(token));
  return found != bytes_.end() ? found->second : "";
}

// Merges neighbours, the pair of the lowest rank first. With a queue, a very long word takes no longer for each byte.
void Tokenizer::EncodeWord(std::string_view word, std::vector<int64_t>& tokens) const {
  if (const auto found = whole_.find(word); found != whole_.end()) return tokens.push_back(found->second);
  std::map<size_t, int32_t> parts;
  for (const unsigned char byte : word) {
    if (of_byte_[byte] >= 0) parts.emplace(parts.size(), of_byte_[byte]);
  }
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

absl::Status Tokenizer::EncodePiece(std::string_view text, size_t first, std::vector<int64_t>& tokens) const {
  if (first < splitters_.size())
    return splitters_[first].Split(text, [&](std::string_view piece) { return EncodePiece(piece, first + 1, tokens); });
  EncodeWord(text, tokens);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> Tokenizer::Encode(std::string_view text) const {
  std::vector<int64_t> tokens = prefix_;
  size_t done = 0;
  for (size_t at = 0; at < text.size(); at = std::max(at + 1, done)) {
    // The longest added token that starts here.
    auto longest = added_.end();
    for (size_t length = 1; at + length <= text.size(); ++length) {
      const auto next = added_.lower_bound(text.substr(at, length));
      if (next == added_.end() || !next->first.starts_with(text.substr(at, length))) break;
      if (next->first.size() == length) longest = next;
    }
    if (longest == added_.end()) continue;
    RETURN_IF_ERROR(EncodePiece(text.substr(done, at - done), 0, tokens));
    tokens.push_back(longest->second);
    done = at + longest->first.size();
  }
  RETURN_IF_ERROR(EncodePiece(text.substr(done), 0, tokens));
  return tokens;
}
