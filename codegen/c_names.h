// The names that users give to generated C.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <string_view>

namespace spool::internal {

// Refuses all but an identifier that means nothing yet in C, in C++ or in the C library.
absl::Status CheckCName(const std::string& name);

// Any text as the end of an identifier.
std::string CNameFrom(std::string_view text);

}  // namespace spool::internal
