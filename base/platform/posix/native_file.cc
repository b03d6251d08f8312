#include <spool/base/message.h>
#include <spool/base/platform/native_file.h>
#include <spool/base/platform/native_path.h>
#include <spool/base/quoting.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <filesystem>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace spool::internal {
namespace {

constexpr int kForAppending = O_WRONLY | O_APPEND | O_CLOEXEC;

absl::Status Checked(intptr_t result) { return result >= 0 ? absl::OkStatus() : SystemError(errno); }

int AsInt(intptr_t descriptor) { return static_cast<int>(descriptor); }

NativeFileInfo InfoOf(const struct stat& facts) {
  return {.size = S_ISDIR(facts.st_mode) ? 0 : facts.st_size,
          .is_directory = S_ISDIR(facts.st_mode),
          .is_regular = S_ISREG(facts.st_mode),
          .version = Text(facts.st_ino, "-", facts.st_size, "-", facts.st_mtim.tv_sec, ".", facts.st_mtim.tv_nsec)};
}

}  // namespace

std::filesystem::path NativePath(std::string_view utf8) { return utf8; }

std::string Utf8Of(const std::filesystem::path& path) { return path.string(); }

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

absl::StatusOr<std::string> PrivateFolder(const std::string& path) {
  std::filesystem::path made;
  for (const std::filesystem::path& part : std::filesystem::path(path)) {
    made /= part;
    if (!StatPath(made).ok() && mkdir(made.c_str(), 0700) != 0 && errno != EEXIST) return SystemError(errno);
  }
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(path, error);
  if (error) return SystemError(error.value());
  for (std::filesystem::path part = folder;; part = part.parent_path()) {
    struct stat facts = {};
    SPOOL_RETURN_IF_ERROR(Checked(stat(part.c_str(), &facts)));
    // Further up, root is trusted, and so is a user's own group. Others cannot rename what is in a sticky folder.
    const bool is_above = part != folder;
    const bool is_owned = facts.st_uid == geteuid() || (is_above && facts.st_uid == 0);
    const bool has_own_group = is_above && facts.st_gid == getegid() && getegid() == geteuid();
    const bool is_shared = (facts.st_mode & (has_own_group ? S_IWOTH : S_IWOTH | S_IWGRP)) != 0;
    if (!S_ISDIR(facts.st_mode)) return SystemError(ENOTDIR);
    if (!is_owned || (is_shared && !(is_above && (facts.st_mode & S_ISVTX) != 0)))
      return absl::PermissionDeniedError(Text("another user can write to ", Quoted(part.string())));
    if (part == part.root_path()) return folder.string();
  }
}

absl::StatusOr<NativeFile> NativeFile::Opened(Descriptor descriptor) {
  SPOOL_RETURN_IF_ERROR(Checked(descriptor));
  return NativeFile(descriptor);
}

absl::StatusOr<NativeFile> NativeFile::OpenToRead(const std::string& path) {
  return Opened(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

absl::StatusOr<NativeFile> NativeFile::OpenToWrite(const std::string& path) {
  return Opened(open(path.c_str(), O_WRONLY | O_CLOEXEC));
}

absl::StatusOr<NativeFile> NativeFile::OpenOrCreate(const std::string& path) {
  return Opened(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666));
}

absl::StatusOr<NativeFile> NativeFile::Create(const std::string& path) {
  return Opened(open(path.c_str(), O_CREAT | O_EXCL | kForAppending, 0666));
}

absl::StatusOr<NativeFile> NativeFile::CreateUnnamed([[maybe_unused]] const std::string& folder) {
#ifdef __linux__
  SPOOL_RETURN_IF_ERROR(Checked(access("/proc/self/fd", X_OK)));
  return Opened(open(folder.c_str(), O_TMPFILE | kForAppending, 0666));
#else
  return SystemError(ENOTSUP);
#endif
}

absl::StatusOr<NativeFile> NativeFile::CreateTemporary() {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "spool-XXXXXX";
  absl::StatusOr<NativeFile> file = error ? SystemError(error.value()) : Opened(mkostemp(path.data(), O_CLOEXEC));
  if (!file.ok()) return absl::FailedPreconditionError(Text("cannot make a file in TMPDIR: ", file.status().message()));
  unlink(path.c_str());
  return file;
}

NativeFile::~NativeFile() {
  if (descriptor_ >= 0) close(AsInt(descriptor_));
}

absl::StatusOr<NativeFileInfo> NativeFile::Stat() const {
  struct stat facts = {};
  SPOOL_RETURN_IF_ERROR(Checked(fstat(AsInt(descriptor_), &facts)));
  return InfoOf(facts);
}

absl::StatusOr<int64_t> NativeFile::ReadAt(int64_t offset, absl::Span<char> bytes) const {
  int64_t done = 0;
  while (done < std::ssize(bytes)) {
    const ssize_t count = pread(AsInt(descriptor_), bytes.data() + done, bytes.size() - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return SystemError(errno);
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

std::shared_ptr<const void> NativeFile::Map(int64_t offset, int64_t count) const {
  if (std::cmp_greater(count, PTRDIFF_MAX / 2)) return nullptr;
  const int64_t before = offset % sysconf(_SC_PAGESIZE);
  void* const pages = mmap(nullptr, before + count, PROT_READ, MAP_PRIVATE, AsInt(descriptor_), offset - before);
  if (pages == MAP_FAILED) return nullptr;  // NOLINT(performance-no-int-to-ptr)
  return {static_cast<const char*>(pages) + before, [=](const void*) { munmap(pages, before + count); }};
}

absl::Status NativeFile::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = write(AsInt(descriptor_), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return SystemError(errno);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return absl::OkStatus();
}

absl::Status NativeFile::Truncate(int64_t size) const { return Checked(ftruncate(AsInt(descriptor_), size)); }

absl::Status NativeFile::Sync() const { return Checked(fsync(AsInt(descriptor_))); }

void NativeFile::CopyAccess(const std::string& model) const {
  struct stat from = {};
  if (stat(model.c_str(), &from) != 0) return;
  const int own = AsInt(descriptor_);
  const bool same_group = fchown(own, from.st_uid, from.st_gid) == 0 || fchown(own, -1, from.st_gid) == 0;
  // Another group must not gain what only the old one was allowed.
  const unsigned group_bits = same_group ? 0070 : (from.st_mode & 0007) << 3;
  fchmod(own, from.st_mode & (0707 | group_bits));
}

absl::Status NativeFile::Lock(bool wait) const {
#ifdef __EMSCRIPTEN__
  // Its flock claims to have locked any file.
  return SystemError(ENOTSUP);
#endif
  while (flock(AsInt(descriptor_), LOCK_EX | (wait ? 0 : LOCK_NB)) != 0) {
    if (errno != EINTR) return SystemError(errno);
  }
  return absl::OkStatus();
}

bool NativeFile::IsAt(const std::string& path) const {
  struct stat own = {};
  struct stat named = {};
  return fstat(AsInt(descriptor_), &own) == 0 && lstat(path.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

absl::Status NativeFile::Link(const std::string& path) const {
  return Checked(
      linkat(AT_FDCWD, Text("/proc/self/fd/", descriptor_).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW));
}

}  // namespace spool::internal
