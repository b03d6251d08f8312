// The machine's own files.
#include <spool/base/message.h>
#include <spool/io/file_system.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/path.h>

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

namespace spool::internal {
namespace {

absl::Status Checked(const std::error_code& error) { return error ? SystemError(error.value()) : absl::OkStatus(); }

std::string Native(const std::string& path) {
  if (SchemeOf(path).empty()) return path;
  const std::string decoded = PercentDecoded(path.substr(path.find("://") + 3));
  // No file has the empty name.
  return decoded.find('\0') == std::string::npos ? decoded : "";
}

FileInfo Described(const NativeFileInfo& info) {
  return {.size = info.size, .is_directory = info.is_directory, .version = info.version};
}

class LocalReader final : public RandomAccessFile {
 public:
  LocalReader(NativeFile file, FileInfo info) : RandomAccessFile(std::move(info)), file_(std::move(file)) {}

 private:
  absl::Status ReadRange(int64_t offset, absl::Span<char> bytes) const override {
    const absl::StatusOr<int64_t> count = file_.ReadAt(offset, bytes);
    if (!count.ok() || *count == std::ssize(bytes)) return count.status();
    return CutOff(offset + *count, offset + std::ssize(bytes));
  }

  NativeFile file_;
};

// If a write fails, the file goes back to what it was at the last flush, so that it never ends in part of a record.
class LocalWriter final : public WritableFile {
 public:
  explicit LocalWriter(NativeFile file) : file_(std::move(file)) {}

  const NativeFile& file() const { return file_; }

  absl::Status Append(std::string_view bytes) override {
    constexpr size_t kBufferBytes = 64 << 10;
    if (buffer_.size() + bytes.size() <= kBufferBytes) {
      buffer_ += bytes;
      return absl::OkStatus();
    }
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
    return file_.Sync();
  }

 private:
  absl::Status Write(std::string_view bytes) {
    absl::Status status = file_.Write(bytes);
    written_ += std::ssize(bytes);
    if (!status.ok() && file_.Truncate(flushed_).ok()) written_ = flushed_;
    return status;
  }

  NativeFile file_;
  std::string buffer_;
  int64_t written_ = 0;
  int64_t flushed_ = 0;
};

std::filesystem::path FolderOf(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

class LocalFileSystem final : public FileSystem {
 public:
  absl::StatusOr<std::unique_ptr<RandomAccessFile>> Open(const std::string& path) override {
    absl::StatusOr<NativeFile> file = NativeFile::OpenToRead(Native(path));
    SPOOL_RETURN_IF_ERROR(file.status());
    const absl::StatusOr<NativeFileInfo> info = file->Stat();
    SPOOL_RETURN_IF_ERROR(info.status());
    if (info->is_directory) return SystemError(EISDIR);
    if (!info->is_regular) return Invalid("this is a pipe or a device; copy it to a file first");
    return ReaderOf(*std::move(file), Described(*info));
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    const absl::StatusOr<NativeFileInfo> info = StatPath(Native(path));
    SPOOL_RETURN_IF_ERROR(info.status());
    return Described(*info);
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
    absl::StatusOr<NativeFile> file = NativeFile::Create(Native(path));
    SPOOL_RETURN_IF_ERROR(file.status());
    return std::make_unique<LocalWriter>(*std::move(file));
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    return RenameDurably(Native(from), Native(to));
  }

  absl::Status Delete(const std::string& path) override {
    std::error_code error;
    return std::filesystem::remove(Native(path), error) || error ? Checked(error) : SystemError(ENOENT);
  }

  absl::Status MakeDirectory(const std::string& path) override {
    std::error_code error;
    std::filesystem::create_directories(Native(path), error);
    return Checked(error);
  }

  absl::Status Replace(const std::string& path, absl::FunctionRef<absl::Status(WritableFile&)> write) override {
    const std::string given = Native(path);
    const absl::StatusOr<NativeFileInfo> old = StatPath(given);
    // A pipe or a device is written to, not replaced.
    if (old.ok() && !old->is_regular) {
      absl::StatusOr<NativeFile> opened = NativeFile::OpenToWrite(given);
      SPOOL_RETURN_IF_ERROR(opened.status());
      LocalWriter file(*std::move(opened));
      SPOOL_RETURN_IF_ERROR(write(file));
      return file.Flush();
    }
    // A link stays a link, and the file keeps its permissions.
    std::error_code unresolved;
    const std::filesystem::path resolved = std::filesystem::canonical(given, unresolved);
    const std::filesystem::path target = unresolved ? std::filesystem::path(given) : resolved;
    const std::string temporary = FolderOf(target) / TemporaryName();
    const absl::Cleanup discard = [&] { std::filesystem::remove(temporary, unresolved); };
    SPOOL_RETURN_IF_ERROR(WriteNew(temporary, old.ok() ? &*old : nullptr, write));
    return Rename(temporary, target);
  }

 private:
  static absl::Status WriteNew(const std::string& path, const NativeFileInfo* like,
                               absl::FunctionRef<absl::Status(WritableFile&)> write) {
    absl::StatusOr<NativeFile> unnamed = NativeFile::CreateUnnamed(FolderOf(path));
    const bool needs_name = unnamed.ok();
    absl::StatusOr<NativeFile> created = needs_name ? std::move(unnamed) : NativeFile::Create(path);
    SPOOL_RETURN_IF_ERROR(created.status());
    LocalWriter writer(*std::move(created));
    // Some file systems have no permissions.
    if (like != nullptr) writer.file().SetPermissions(like->permissions).IgnoreError();
    SPOOL_RETURN_IF_ERROR(write(writer));
    SPOOL_RETURN_IF_ERROR(writer.Sync());
    return needs_name ? writer.file().Link(path) : absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<RandomAccessFile> ReaderOf(NativeFile file, FileInfo info) {
  return std::make_unique<LocalReader>(std::move(file), std::move(info));
}

std::shared_ptr<FileSystem> MakeLocalFileSystem() { return std::make_shared<LocalFileSystem>(); }

}  // namespace spool::internal
