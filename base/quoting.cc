#include <spool/base/message.h>
#include <spool/base/quoting.h>

#include <absl/strings/escaping.h>

#include <algorithm>

namespace spool::internal {
namespace {

// The length of the character that starts `text`, or 0 if it is not well-formed UTF-8.
size_t CharacterLength(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  if (byte(0) < 0x80) return 1;
  const size_t length = byte(0) >= 0xF0 ? 4 : (byte(0) >= 0xE0 ? 3 : 2);
  uint32_t code = byte(0) & (0xFF >> (length + 1));
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3F);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid =
      byte(0) >= 0xC0 && byte(0) < 0xF8 && code >= kLeast[length] && code <= 0x10FFFF && code >> 11 != 0x1B;
  return valid ? length : 0;
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty() && CharacterLength(text) > 0) text.remove_prefix(CharacterLength(text));
  return text.empty();
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, std::max<size_t>(CharacterLength(text), 1));
    const auto first = static_cast<unsigned char>(character[0]);
    const bool acts = character.size() == 1 ? first < 0x20 || first >= 0x7F : character < "\xC2\xA0";
    shown += acts ? absl::CHexEscape(std::string(character)) : std::string(character);
    text.remove_prefix(character.size());
  }
  return shown;
}

std::string Quoted(std::string_view text) { return Text("\"", Printable(text), "\""); }

}  // namespace spool::internal
