// What the formats share for reading and replacing files, and for their errors.
#pragma once

#include <spool/base/platform/native_file.h>
#include <spool/base/quoting.h>
#include <spool/io/file_system.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace spool::internal {

// The subject of an error about a file:  Load "model.safetensors"
std::string NamingFile(std::string_view function, const std::string& path);
// Shows the handler an error with that subject, if there is one.
absl::Status ReportAbout(std::string_view function, const std::string& path, const absl::Status& status);

absl::Status CutOff(int64_t size, int64_t needed);

// For a header, an index or a directory of members.
inline constexpr int64_t kMaxHeaderBytes = 32 << 20;
// For one array in a compressed file.
inline constexpr int64_t kMaxInflatedBytes = int64_t{16} << 30;

// Deflate never packs more than this many bytes into one.
inline constexpr int64_t kMaxDeflateRatio = 1032;

// Refuses `what` if it has more than `most` bytes.
absl::Status CheckSize(const char* what, uint64_t bytes, int64_t most);

uint32_t Crc32(uint32_t so_far, std::string_view bytes);

// Each call fills its argument with the next bytes of a stream, and takes the next that are to be written.
using ByteReader = std::function<absl::Status(absl::Span<char> next)>;
using ByteSink = absl::FunctionRef<absl::Status(std::string_view next)>;

// A file of any file system, for a reader that does not trust the sizes and offsets in it.
class InputFile {
 public:
  static absl::StatusOr<std::shared_ptr<const InputFile>> Open(const std::string& path);
  explicit InputFile(std::unique_ptr<RandomAccessFile> file, std::string path = "")
      : file_(std::move(file)), path_(std::move(path)) {}

  int64_t size() const { return file_->size(); }
  const std::string& version() const { return file_->info().version; }
  // Bytes that the file does not have are an error, and no memory is taken for them.
  absl::StatusOr<std::string> Read(int64_t offset, int64_t count) const;
  absl::Status ReadInto(int64_t offset, absl::Span<char> bytes) const;
  // The file's own pages, to read. Null unless it is a local file that can be mapped, and has not been replaced.
  std::shared_ptr<const void> Map(int64_t offset, int64_t count) const;

 private:
  absl::Status CheckRange(int64_t offset, int64_t count) const;

  std::unique_ptr<RandomAccessFile> file_;
  std::string path_;
};

using SharedFile = std::shared_ptr<const InputFile>;

ByteReader ReadingFrom(SharedFile file, int64_t offset);

absl::StatusOr<std::string> ReadWhole(const std::string& path);

std::unique_ptr<RandomAccessFile> ReaderOf(NativeFile file, FileInfo info);

// FileSystem::Replace, on that of `path`.
absl::Status ReplaceFile(const std::string& path, absl::FunctionRef<absl::Status(WritableFile&)> write);
absl::Status ReplaceFile(const std::string& path, std::string_view contents);

// Integers in files are little-endian.
inline uint64_t LittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<unsigned char>(bytes[i]);
  return value;
}
inline std::string LittleEndian(uint64_t value, int count) {
  std::string bytes;
  for (; count > 0; --count, value >>= 8) bytes.push_back(static_cast<char>(value));
  return bytes;
}

}  // namespace spool::internal
