// Paths and URIs.
#pragma once

#include <string>
#include <string_view>

namespace spool {

// The path of the entry `name` in `folder`. In an http, https or file URI, the name is percent-encoded, and it goes
// before any query.
std::string JoinPath(const std::string& folder, std::string_view name);

// The path of the entry `name` in the folder that `path` is in.
std::string SiblingPath(const std::string& path, std::string_view name);

// What follows the last slash. It is the name that JoinPath was given.
std::string BaseName(const std::string& path);

// The path as a message may show it: without the user, password and query of an http or https URI.
std::string DisplayPath(const std::string& path);

namespace internal {

// What stands before "://", in lower case. Empty for a plain path.
std::string SchemeOf(std::string_view path);

// Leaves only letters, digits, "-._~" and the characters of `kept` as they are.
std::string PercentEncoded(std::string_view text, std::string_view kept = "");
std::string PercentDecoded(std::string_view text);

}  // namespace internal
}  // namespace spool
