// Reads a file from start to end, and inflates it on the way if it is gzipped.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string>
#include <vector>

struct gzFile_s;

namespace spool::internal {

class GzipReader {
 public:
  GzipReader() = default;
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;
  ~GzipReader();

  absl::Status Open(const std::string& path);

  // Sets `bytes` to the next `count`, or to fewer if the file ends first. It grows only as they arrive.
  absl::Status Read(int64_t count, std::vector<uint8_t>& bytes);

 private:
  gzFile_s* file_ = nullptr;
};

}  // namespace spool::internal
