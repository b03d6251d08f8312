// As much of the zip format as npz needs: stored and deflated members, and zip64.
#pragma once

#include <spool/io/file_systems/file.h>

#include <cstdint>
#include <string>
#include <vector>

namespace spool::internal {

struct ZipMember {
  // Reads the contents from `offset` on. Reading to their end verifies the checksum.
  absl::StatusOr<ByteReader> Open(SharedFile file, int64_t offset) const;

  std::string name;
  bool deflated;
  uint32_t checksum;
  int64_t size;
  int64_t stored_size;
  // Where its bytes start in the file.
  int64_t start;
};

absl::StatusOr<std::vector<ZipMember>> ListZip(const InputFile& file);

class ZipWriter {
 public:
  ZipWriter(WritableFile& file, bool deflate) : file_(file), deflate_(deflate) {}

  // `write` gives its argument the `size` bytes of the contents. It may be called twice.
  using Contents = absl::FunctionRef<absl::Status(ByteSink)>;
  absl::Status Add(const std::string& name, int64_t size, Contents write);
  absl::Status Finish();

 private:
  WritableFile& file_;
  bool deflate_;
  int64_t written_ = 0;
  int64_t members_ = 0;
  std::string directory_;
};

}  // namespace spool::internal
