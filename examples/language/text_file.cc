#include "text_file.h"

#include <spool/io/file_system.h>
#include <spool/io/path.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iconv.h>
#include <memory>

namespace {

// Stops at what is not in that encoding. Gives whether it got through all.
bool ToUtf8(std::string bytes, const char* encoding, std::string& text) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", encoding), iconv_close);
  text.resize(2 * bytes.size());
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  text.resize(text.size() - room);
  return unread == 0;
}

// A file system reads only what has a size, which a pipe has not.
absl::StatusOr<std::string> ReadBytes(const std::string& path) {
  std::error_code not_local;
  if (!std::filesystem::is_fifo(path, not_local)) return spool::ReadFile(path);
  std::ifstream pipe(path, std::ios::binary);
  return std::string(std::istreambuf_iterator<char>(pipe), {});
}

}  // namespace

absl::StatusOr<std::string> ReadText(const std::string& path) {
  absl::StatusOr<std::string> file = ReadBytes(path);
  if (!file.ok()) return file;
  std::string& bytes = *file;
  const bool utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  std::string text;
  const bool whole = ToUtf8(std::move(bytes), utf16 ? "UTF-16" : "UTF-8", text);
  // Zero bytes are those of UTF-16 without its mark, or of no text at all.
  if (const size_t zero = text.find('\0'); !whole || zero != std::string::npos) {
    const auto line = 1 + std::ranges::count(text.substr(0, zero), '\n');
    return absl::InvalidArgumentError(
        absl::StrCat(spool::DisplayPath(path), ", line ", line, ": this is not UTF-8 text; save the file as UTF-8"));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}
