// What the formats can do with the machine's own files, beyond what every FileSystem does.
#pragma once

#include <spool/io/file_system.h>

#include <optional>
#include <string>

namespace spool::internal {

// The operating system's name for `path`, if that is a local one.
std::optional<std::string> LocalPath(const std::string& path);

// FileSystem::Replace, for those names. The new file has the owner, group and permissions of `model`, if that exists.
absl::Status ReplaceLocalFile(const std::string& path, const std::string& model,
                              absl::FunctionRef<absl::Status(WritableFile&)> write);

// The hidden name that the file has just before it becomes `path`. It is always the same, so that a later save finds
// what a killed one has left.
std::string StagingPath(const std::string& path);

}  // namespace spool::internal
