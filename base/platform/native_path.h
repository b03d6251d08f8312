// Paths as the operating system takes them. Everywhere else in Spool, a path is UTF-8.
#pragma once

#include <absl/status/status.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace spool::internal {

// On Windows, text that is not UTF-8 gives the empty path, which no file has.
std::filesystem::path NativePath(std::string_view utf8);
std::string Utf8Of(const std::filesystem::path& path);

// The characters that end a folder's name.
inline constexpr std::string_view kPathSeparators = std::filesystem::path::preferred_separator == '/' ? "/" : "/\\";

// OK if there is no error.
absl::Status SystemError(const std::error_code& error);

// Gives whether it has removed one.
bool RemoveFile(const std::string& path);

}  // namespace spool::internal
