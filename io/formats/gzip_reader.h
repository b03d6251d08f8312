// Reads a file from start to end, and inflates it on the way if it is gzipped.
#pragma once

#include <spool/io/file_systems/file.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct z_stream_s;

namespace spool::internal {

class GzipReader {
 public:
  GzipReader();
  ~GzipReader();

  absl::Status Open(const std::string& path);

  bool gzipped() const { return stream_ != nullptr; }

  // Sets `bytes` to the next `count`, or to fewer if the file ends first. It grows only as they arrive.
  absl::Status Read(int64_t count, std::vector<uint8_t>& bytes);

 private:
  // Makes at least `count` bytes ready in unread_, if the file has them.
  absl::Status Fetch(int64_t count);
  // Appends at most `most`. At the end of the contents, it sets ended_.
  absl::Status ReadSome(int64_t most, std::vector<uint8_t>& bytes);

  std::shared_ptr<const InputFile> file_;
  // Null unless it is gzipped.
  std::unique_ptr<z_stream_s> stream_;
  int64_t fetched_ = 0;
  std::string chunk_;
  std::string_view unread_;
  bool ended_ = false;
};

}  // namespace spool::internal
