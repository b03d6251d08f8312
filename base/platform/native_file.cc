#include <spool/base/message.h>
#include <spool/base/platform/native_file.h>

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

constexpr int kForAppending = O_WRONLY | O_APPEND | O_CLOEXEC;

absl::Status Checked(int result) { return result >= 0 ? absl::OkStatus() : SystemError(errno); }

NativeFileInfo InfoOf(const struct stat& facts) {
  return {.size = S_ISDIR(facts.st_mode) ? 0 : facts.st_size,
          .is_directory = S_ISDIR(facts.st_mode),
          .is_regular = S_ISREG(facts.st_mode),
          .permissions = facts.st_mode & 0777,
          .version = Text(facts.st_ino, "-", facts.st_size, "-", facts.st_mtim.tv_sec, ".", facts.st_mtim.tv_nsec)};
}

}  // namespace

absl::Status SystemError(int errno_value) {
  return {absl::ErrnoToStatusCode(errno_value), std::generic_category().message(errno_value)};
}

absl::StatusOr<NativeFileInfo> StatPath(const std::string& path) {
  struct stat facts = {};
  SPOOL_RETURN_IF_ERROR(Checked(stat(path.c_str(), &facts)));
  return InfoOf(facts);
}

absl::Status RenameDurably(const std::string& from, const std::string& to) {
  SPOOL_RETURN_IF_ERROR(Checked(std::rename(from.c_str(), to.c_str())));
  // The new name is on the disk only when its folder is. Some folders cannot be opened, or synchronised.
  const absl::StatusOr<NativeFile> folder = NativeFile::OpenToRead(std::filesystem::path(to).remove_filename() / ".");
  const absl::Status synced = folder.ok() ? folder->Sync() : absl::OkStatus();
  return synced == SystemError(EINVAL) ? absl::OkStatus() : synced;
}

absl::StatusOr<NativeFile> NativeFile::Opened(int descriptor) {
  SPOOL_RETURN_IF_ERROR(Checked(descriptor));
  return NativeFile(descriptor);
}

absl::StatusOr<NativeFile> NativeFile::OpenToRead(const std::string& path) {
  return Opened(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

absl::StatusOr<NativeFile> NativeFile::OpenToWrite(const std::string& path) {
  return Opened(open(path.c_str(), O_WRONLY | O_CLOEXEC));
}

absl::StatusOr<NativeFile> NativeFile::Create(const std::string& path) {
  return Opened(open(path.c_str(), O_CREAT | O_EXCL | kForAppending, 0666));
}

absl::StatusOr<NativeFile> NativeFile::CreateUnnamed([[maybe_unused]] const std::string& folder) {
#ifdef O_TMPFILE
  SPOOL_RETURN_IF_ERROR(Checked(access("/proc/self/fd", X_OK)));
  return Opened(open(folder.c_str(), O_TMPFILE | kForAppending, 0666));
#else
  return SystemError(ENOTSUP);
#endif
}

absl::StatusOr<NativeFile> NativeFile::CreateTemporary() {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  return Opened(file != nullptr ? fcntl(fileno(file.get()), F_DUPFD_CLOEXEC, 0) : -1);
}

NativeFile::~NativeFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<NativeFileInfo> NativeFile::Stat() const {
  struct stat facts = {};
  SPOOL_RETURN_IF_ERROR(Checked(fstat(descriptor_, &facts)));
  return InfoOf(facts);
}

absl::StatusOr<int64_t> NativeFile::ReadAt(int64_t offset, absl::Span<char> bytes) const {
  int64_t done = 0;
  while (done < std::ssize(bytes)) {
    const ssize_t count = pread(descriptor_, bytes.data() + done, bytes.size() - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return SystemError(errno);
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

absl::Status NativeFile::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return SystemError(errno);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return absl::OkStatus();
}

absl::Status NativeFile::Truncate(int64_t size) const { return Checked(ftruncate(descriptor_, size)); }

absl::Status NativeFile::Sync() const { return Checked(fsync(descriptor_)); }

absl::Status NativeFile::SetPermissions(unsigned permissions) const {
  return Checked(fchmod(descriptor_, permissions));
}

absl::Status NativeFile::Link(const std::string& path) const {
  return Checked(
      linkat(AT_FDCWD, Text("/proc/self/fd/", descriptor_).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW));
}

}  // namespace spool::internal
