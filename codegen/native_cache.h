// Builds C with the machine's compiler, and keeps the libraries for later runs.
#pragma once

#include <spool/base/platform/dynamic_library.h>

#include <absl/types/span.h>

#include <string>

namespace spool::internal {

// `flags` come after those that make an optimised shared library.
absl::StatusOr<DynamicLibrary> BuildLibrary(const std::string& source, absl::Span<const std::string> flags);

}  // namespace spool::internal
