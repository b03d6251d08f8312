#include <spool/base/platform/native_path.h>
#include <spool/io/path.h>

#include <algorithm>
#include <charconv>

namespace spool {
namespace {

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool IsAlphanumericOr(std::string_view others, char c) {
  return IsLetter(c) || (c >= '0' && c <= '9') || others.find(c) != std::string_view::npos;
}

struct PathParts {
  explicit PathParts(const std::string& whole) {
    const std::string scheme = internal::SchemeOf(whole);
    on_the_web = scheme == "http" || scheme == "https";
    encoded = on_the_web || scheme == "file";
    const size_t end = on_the_web ? std::min(whole.find_first_of("?#"), whole.size()) : whole.size();
    const size_t start = scheme.empty() ? 0 : scheme.size() + 3;
    // A host is no file, and no folder to leave.
    const size_t root_end = on_the_web ? std::min(whole.find('/', start), end) : start;
    separators = scheme.empty() ? internal::kPathSeparators : "/";
    root = whole.substr(0, root_end);
    path = whole.substr(root_end, end - root_end);
    query = whole.substr(end);
  }

  size_t name_start() const { return path.find_last_of(separators) + 1; }

  std::string With(std::string folder, std::string_view name) const {
    if (folder.empty() ? on_the_web : separators.find(folder.back()) == std::string_view::npos) folder += '/';
    return root + folder + (encoded ? internal::PercentEncoded(name) : std::string(name)) + query;
  }

  bool on_the_web;
  bool encoded;
  std::string_view separators;
  std::string root;
  std::string path;
  std::string query;
};

}  // namespace

std::string JoinPath(const std::string& folder, std::string_view name) {
  const PathParts parts(folder);
  return parts.With(parts.path, name);
}

std::string SiblingPath(const std::string& path, std::string_view name) {
  const PathParts parts(path);
  return parts.With(parts.path.substr(0, parts.name_start()), name);
}

std::string BaseName(const std::string& path) {
  const PathParts parts(path);
  const std::string name = parts.path.substr(parts.name_start());
  return parts.encoded ? internal::PercentDecoded(name) : name;
}

std::string DisplayPath(const std::string& path) {
  PathParts parts(path);
  if (!parts.on_the_web) return path;
  const size_t host = parts.root.find("://") + 3;
  if (const size_t at = parts.root.rfind('@'); at != std::string::npos) parts.root.erase(host, at + 1 - host);
  return parts.root + parts.path + (parts.query.empty() ? "" : "?...");
}

std::string internal::SchemeOf(std::string_view path) {
  std::string scheme(path.substr(0, path.find("://")));
  const auto allowed = [](char c) { return IsAlphanumericOr("+-.", c); };
  if (scheme.size() == path.size() || !IsLetter(scheme[0]) || !std::ranges::all_of(scheme, allowed)) return "";
  for (char& c : scheme) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return scheme;
}

std::string internal::PercentEncoded(std::string_view text, std::string_view kept) {
  constexpr char kDigits[] = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = IsAlphanumericOr("-._~", c) || kept.find(c) != std::string_view::npos;
    encoded += plain ? std::string{c} : std::string{'%', kDigits[byte / 16], kDigits[byte % 16]};
  }
  return encoded;
}

std::string internal::PercentDecoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escaped = text.size() >= 3 && text[0] == '%' &&
                         std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr == text.data() + 3;
    decoded += escaped ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

}  // namespace spool
