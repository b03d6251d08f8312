// The remote file system without its cache.
#pragma once

#include <spool/plugin/remote.h>

namespace spool::internal {

std::shared_ptr<FileSystem> MakeWebFileSystem(const RemoteOptions& options);

}  // namespace spool::internal
