// Parses the JSON in a file's header. Only the library's sources include this.
#pragma once

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

#include <string_view>

namespace spool::internal {

// An object, nested at most 16 deep, in which no key comes twice.
absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view text);

}  // namespace spool::internal
