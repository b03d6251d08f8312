// A cache of blocks in front of a slow file system.
#pragma once

#include <spool/io/file_system.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace spool {

struct BlockCacheOptions {
  // A read fetches whole blocks, and those that lie side by side in one request. At least 1.
  int64_t block_bytes = 256 << 10;
  // The blocks that were used longest ago make room. A read of more than this goes past the cache.
  int64_t capacity_bytes = 64 << 20;
  // A block that is older is fetched again.
  std::optional<std::chrono::milliseconds> max_age = {};
  // What tells the age of a block.
  std::function<std::chrono::steady_clock::time_point()> clock = std::chrono::steady_clock::now;
};

// `slow`, with its reads going through a cache that all its files share.
//
// Opening a file always asks `slow`, and drops the blocks of any other version. A file without a version shares its
// blocks with no other opening. Threads fetch different blocks at once, and one block only once between them. A fetch
// that fails is not kept.
std::shared_ptr<FileSystem> WithBlockCache(std::shared_ptr<FileSystem> slow, const BlockCacheOptions& options = {});

}  // namespace spool
