// Keeps compiled kernels on disk, from one process to the next.
#pragma once

#include <string>
#include <string_view>

namespace spool::internal::cuda {

// `key` is all that the code depends on. Gives nothing if there is no such entry, or if it is damaged.
std::string FindCachedCode(std::string_view key);
// A cache that cannot be written is no error.
void CacheCode(std::string_view key, std::string_view code);

}  // namespace spool::internal::cuda
