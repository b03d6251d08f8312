// Writes text into JSON, for code that needs no more of it than that.
#pragma once

#include <string>
#include <string_view>

namespace spool::internal {

// With its quotes. Bytes that are not UTF-8 are replaced.
std::string JsonString(std::string_view text);

}  // namespace spool::internal
