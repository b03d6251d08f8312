// Reads a text file, as any editor may have saved it.
#pragma once

#include <absl/status/statusor.h>

#include <string>

// Gives UTF-8 with "\n" between its lines. The file is UTF-8, or UTF-16 with a byte order mark.
absl::StatusOr<std::string> ReadText(const std::string& path);
