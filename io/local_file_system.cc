// The machine's own files, through POSIX.
#include <spool/abstract/message.h>
#include <spool/io/file.h>
#include <spool/io/file_system.h>
#include <spool/io/path.h>

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>

namespace spool::internal {
namespace {

absl::Status Checked(int result) { return result >= 0 ? absl::OkStatus() : SystemError(errno); }
absl::Status Checked(const std::error_code& error) { return error ? SystemError(error.value()) : absl::OkStatus(); }

std::string Native(const std::string& path) {
  if (SchemeOf(path).empty()) return path;
  const std::string decoded = PercentDecoded(path.substr(path.find("://") + 3));
  // No file has the empty name.
  return decoded.find('\0') == std::string::npos ? decoded : "";
}

FileInfo InfoOf(const struct stat& facts) {
  return {.size = S_ISDIR(facts.st_mode) ? 0 : facts.st_size,
          .is_directory = S_ISDIR(facts.st_mode),
          .version = Text(facts.st_ino, "-", facts.st_size, "-", facts.st_mtim.tv_sec, ".", facts.st_mtim.tv_nsec)};
}

struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(Descriptor&& other) noexcept : number(std::exchange(other.number, -1)) {}
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

class LocalReader final : public RandomAccessFile {
 public:
  LocalReader(Descriptor file, FileInfo info) : RandomAccessFile(std::move(info)), file_(std::move(file)) {}

 private:
  absl::Status ReadRange(int64_t offset, absl::Span<char> bytes) const override {
    for (int64_t done = 0; done < std::ssize(bytes);) {
      const ssize_t got = pread(file_.number, bytes.data() + done, bytes.size() - done, offset + done);
      if (got == 0) return CutOff(offset + done, offset + std::ssize(bytes));
      if (got < 0 && errno != EINTR) return SystemError(errno);
      done += std::max<ssize_t>(got, 0);
    }
    return absl::OkStatus();
  }

  Descriptor file_;
};

// If a write fails, the file goes back to what it was at the last flush, so that it never ends in part of a record.
class LocalWriter final : public WritableFile {
 public:
  explicit LocalWriter(Descriptor file) : file_(std::move(file)) {}

  absl::Status Append(std::string_view bytes) override {
    constexpr size_t kBufferBytes = 64 << 10;
    if (buffer_.size() + bytes.size() <= kBufferBytes) return buffer_ += bytes, absl::OkStatus();
    SPOOL_RETURN_IF_ERROR(Write(std::exchange(buffer_, {})));
    return Write(bytes);
  }

  absl::Status Flush() override {
    SPOOL_RETURN_IF_ERROR(Write(std::exchange(buffer_, {})));
    flushed_ = written_;
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    SPOOL_RETURN_IF_ERROR(Flush());
    return Checked(fsync(file_.number));
  }

 private:
  absl::Status Write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(file_.number, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) {
        absl::Status error = SystemError(errno);
        if (ftruncate(file_.number, flushed_) == 0) written_ = flushed_;
        return error;
      }
      written_ += count;
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }

  Descriptor file_;
  std::string buffer_;
  int64_t written_ = 0;
  int64_t flushed_ = 0;
};

constexpr int kForAppending = O_WRONLY | O_APPEND | O_CLOEXEC;

// A file that has no name while it is written, so that a process which dies leaves nothing behind. -1 where there are
// no such files.
int CreateNameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) return open(folder.c_str(), O_TMPFILE | kForAppending, 0666);
#endif
  return -1;
}

std::filesystem::path FolderOf(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

class LocalFileSystem final : public FileSystem {
 public:
  absl::StatusOr<std::unique_ptr<RandomAccessFile>> Open(const std::string& path) override {
    // Opening a pipe would otherwise wait for its writer.
    Descriptor file(open(Native(path).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    SPOOL_RETURN_IF_ERROR(Checked(file.number));
    struct stat facts = {};
    SPOOL_RETURN_IF_ERROR(Checked(fstat(file.number, &facts)));
    if (S_ISDIR(facts.st_mode)) return SystemError(EISDIR);
    if (!S_ISREG(facts.st_mode)) return Invalid("this is a pipe or a device; copy it to a file first");
    return std::make_unique<LocalReader>(std::move(file), InfoOf(facts));
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    struct stat facts = {};
    SPOOL_RETURN_IF_ERROR(Checked(stat(Native(path).c_str(), &facts)));
    return InfoOf(facts);
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(Native(path), error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    SPOOL_RETURN_IF_ERROR(Checked(error));
    std::ranges::sort(names);
    return names;
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override {
    Descriptor file(open(Native(path).c_str(), O_CREAT | O_EXCL | kForAppending, 0666));
    SPOOL_RETURN_IF_ERROR(Checked(file.number));
    return std::make_unique<LocalWriter>(std::move(file));
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    const std::string target = Native(to);
    SPOOL_RETURN_IF_ERROR(Checked(std::rename(Native(from).c_str(), target.c_str())));
    // The new name is on the disk only when its folder is. Some folders cannot be opened, or synchronised.
    const Descriptor folder(open(FolderOf(target).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return folder.number < 0 || fsync(folder.number) == 0 || errno == EINVAL ? absl::OkStatus() : SystemError(errno);
  }

  absl::Status Delete(const std::string& path) override { return Checked(std::remove(Native(path).c_str())); }

  absl::Status MakeDirectory(const std::string& path) override {
    std::error_code error;
    std::filesystem::create_directories(Native(path), error);
    return Checked(error);
  }

  absl::Status Replace(const std::string& path, absl::FunctionRef<absl::Status(WritableFile&)> write) override {
    const std::string given = Native(path);
    struct stat old = {};
    const bool exists = stat(given.c_str(), &old) == 0;
    // A pipe or a device is written to, not replaced.
    if (exists && !S_ISREG(old.st_mode)) {
      Descriptor opened(open(given.c_str(), O_WRONLY | O_CLOEXEC));
      SPOOL_RETURN_IF_ERROR(Checked(opened.number));
      LocalWriter file(std::move(opened));
      SPOOL_RETURN_IF_ERROR(write(file));
      return file.Flush();
    }
    // A link stays a link, and the file keeps its permissions.
    std::error_code unresolved;
    const std::filesystem::path resolved = std::filesystem::canonical(given, unresolved);
    const std::filesystem::path target = unresolved ? std::filesystem::path(given) : resolved;
    const std::string temporary = FolderOf(target) / TemporaryName();
    const absl::Cleanup discard = [&] { unlink(temporary.c_str()); };
    SPOOL_RETURN_IF_ERROR(WriteNew(temporary, exists ? &old : nullptr, write));
    return Rename(temporary, target);
  }

 private:
  static absl::Status WriteNew(const std::string& path, const struct stat* like,
                               absl::FunctionRef<absl::Status(WritableFile&)> write) {
    const int nameless = CreateNameless(FolderOf(path));
    const int number = nameless >= 0 ? nameless : open(path.c_str(), O_CREAT | O_EXCL | kForAppending, 0666);
    SPOOL_RETURN_IF_ERROR(Checked(number));
    LocalWriter file{Descriptor(number)};
    if (like != nullptr) fchmod(number, like->st_mode & 0777);
    SPOOL_RETURN_IF_ERROR(write(file));
    SPOOL_RETURN_IF_ERROR(file.Sync());
    if (nameless < 0) return absl::OkStatus();
    return Checked(linkat(AT_FDCWD, Text("/proc/self/fd/", number).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW));
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<RandomAccessFile>> ReaderOfDescriptor(int descriptor, FileInfo info) {
  Descriptor own(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  SPOOL_RETURN_IF_ERROR(Checked(own.number));
  return std::make_unique<LocalReader>(std::move(own), std::move(info));
}

std::shared_ptr<FileSystem> MakeLocalFileSystem() { return std::make_shared<LocalFileSystem>(); }

}  // namespace spool::internal
