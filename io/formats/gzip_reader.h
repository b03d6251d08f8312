// Reads a file from start to end, and inflates it on the way if it is gzipped.
#pragma once

#include <spool/io/file_systems/file.h>

#include <cstdint>
#include <memory>
#include <string>

struct z_stream_s;

namespace spool::internal {

class GzipReader {
 public:
  GzipReader();
  ~GzipReader();

  absl::Status Open(const std::string& path);

  bool gzipped() const { return stream_ != nullptr; }

  int64_t file_size() const { return file_->size(); }

  // Fills `bytes`, unless the contents end first. Gives how many it has read.
  absl::StatusOr<int64_t> Read(absl::Span<char> bytes);

 private:
  // Makes at least `count` bytes ready in unread_, if the file has them.
  absl::Status Fetch(int64_t count);
  // Fills the start of `room`, and removes that from it. At the end of the contents, it sets ended_.
  absl::Status ReadSome(absl::Span<char>& room);

  std::shared_ptr<const InputFile> file_;
  // Null unless it is gzipped.
  std::unique_ptr<z_stream_s> stream_;
  int64_t fetched_ = 0;
  std::string chunk_;
  std::string_view unread_;
  bool ended_ = false;
};

}  // namespace spool::internal
