// Shows text that came from a file or a user.
#pragma once

#include <string>
#include <string_view>

namespace spool::internal {

// `text`, with what could act on a terminal escaped. Letters of any script stay as they are.
std::string Printable(std::string_view text);
// The same, in quotes.
std::string Quoted(std::string_view text);

bool IsUtf8(std::string_view text);

}  // namespace spool::internal
