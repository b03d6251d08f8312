// Reading and replacing files, and the errors of the file system.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace spool::internal {

// `text` in quotes, with what could act on a terminal escaped. Letters of any script stay as they are.
std::string Quoted(std::string_view text);
std::string Printable(std::string_view text);
bool IsUtf8(std::string_view text);

// The subject of an error about a file:  Load "model.safetensors"
std::string NamingFile(std::string_view function, const std::string& path);
// Shows the handler an error with that subject, if there is one.
absl::Status ReportAbout(std::string_view function, const std::string& path, const absl::Status& status);

absl::Status SystemError(int errno_value);
absl::Status CutOff(int64_t size, int64_t needed);

// Refuses a path that the system would read as another.
absl::Status CheckPath(const std::string& path);

// Several threads may read one at once. It keeps its contents if another file takes its name.
class InputFile {
 public:
  static absl::StatusOr<std::shared_ptr<const InputFile>> Open(const std::string& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int64_t size() const { return size_; }
  // Bytes that the file does not have are an error, and no memory is taken for them.
  absl::StatusOr<std::string> Read(int64_t offset, int64_t count) const;

 private:
  explicit InputFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
  int64_t size_ = 0;
};

absl::StatusOr<std::string> ReadFile(const std::string& path);

absl::Status WriteAll(int descriptor, std::string_view bytes);

// Replaces the file at `path` in one step, once all that `write` has appended is on the disk. If anything fails, or the
// process dies, an older file stays whole.
using Append = absl::FunctionRef<absl::Status(std::string_view bytes)>;
absl::Status ReplaceFile(const std::string& path, absl::FunctionRef<absl::Status(Append append)> write);
absl::Status WriteFile(const std::string& path, std::string_view contents);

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
