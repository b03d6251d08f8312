// Whole files, and the errors of the file system.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace spool::internal {

// The subject of an error about a file:  Load "model.safetensors"
std::string NamingFile(std::string_view function, const std::string& path);

absl::Status SystemError(int errno_value);

// Refuses a path that the system would read as another.
absl::Status CheckPath(const std::string& path);

absl::StatusOr<std::string> ReadFile(const std::string& path);

// Replaces the file at `path` in one step, once `contents` are on the disk. If that fails, an older file stays whole.
absl::Status WriteFile(const std::string& path, std::string_view contents);

}  // namespace spool::internal
