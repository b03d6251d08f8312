#include <spool/abstract/message.h>
#include <spool/io/file.h>

#include <absl/strings/escaping.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <memory>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace spool::internal {
namespace {

// Closes `file`, whatever happens.
absl::Status WriteAndClose(int file, std::string_view contents, bool durable) {
  int error = 0;
  while (!contents.empty() && error == 0) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written >= 0) contents.remove_prefix(written);
    if (written < 0 && errno != EINTR) error = errno;
  }
  if (error == 0 && durable && fsync(file) != 0) error = errno;
  if (close(file) != 0 && error == 0) error = errno;
  return error == 0 ? absl::OkStatus() : SystemError(error);
}

}  // namespace

std::string NamingFile(std::string_view function, const std::string& path) {
  return Text(function, " \"", absl::Utf8SafeCEscape(path), "\"");
}

absl::Status SystemError(int errno_value) {
  return {absl::ErrnoToStatusCode(errno_value), std::generic_category().message(errno_value)};
}

absl::Status CheckPath(const std::string& path) {
  return path.find('\0') == std::string::npos ? absl::OkStatus() : Invalid("the path contains a zero byte");
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  SPOOL_RETURN_IF_ERROR(CheckPath(path));
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return SystemError(errno);
  constexpr size_t kChunk = 1 << 16;
  std::string contents;
  for (size_t got = kChunk; got == kChunk;) {
    const size_t start = contents.size();
    contents.resize(start + kChunk);
    got = std::fread(contents.data() + start, 1, kChunk, file.get());
    if (std::ferror(file.get()) != 0) return SystemError(errno);
    contents.resize(start + got);
  }
  return contents;
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  SPOOL_RETURN_IF_ERROR(CheckPath(path));
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  // A pipe or a device is written to, not replaced.
  if (exists && !S_ISREG(old.st_mode)) {
    const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    return file >= 0 ? WriteAndClose(file, contents, /*durable=*/false) : SystemError(errno);
  }

  // A link stays a link, and the file keeps its permissions.
  std::error_code unresolved;
  std::string target = std::filesystem::canonical(path, unresolved).string();
  if (unresolved) target = path;
  static std::atomic<int> writes = 0;
  const std::string temporary = Text(target, ".", getpid(), "-", writes++, ".tmp");
  const int file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode & 0777 : 0666);
  if (file < 0) return SystemError(errno);
  absl::Status status = WriteAndClose(file, contents, /*durable=*/true);
  if (status.ok() && std::rename(temporary.c_str(), target.c_str()) != 0) status = SystemError(errno);
  if (!status.ok()) unlink(temporary.c_str());
  return status;
}

}  // namespace spool::internal
