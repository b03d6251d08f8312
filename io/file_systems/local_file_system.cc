// The machine's own files.
#include <spool/base/message.h>
#include <spool/base/platform/native_path.h>
#include <spool/io/file_system.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/file_systems/local_file_system.h>
#include <spool/io/path.h>

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cerrno>

namespace spool::internal {
namespace {

std::string Native(const std::string& path) {
  if (SchemeOf(path).empty()) return path;
  std::string decoded = PercentDecoded(path.substr(path.find("://") + 3));
  // On Windows, "file:///C:/data" has a slash before its drive.
  if (decoded.starts_with('/') && NativePath(decoded.substr(1, 2)).has_root_name()) decoded.erase(0, 1);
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
  ~LocalWriter() override { Write(buffer_).IgnoreError(); }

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

std::filesystem::path FolderOf(const std::string& path) {
  const std::filesystem::path folder = NativePath(path).parent_path();
  return folder.empty() ? "." : folder;
}

// Where the links at `path` lead, whether or not a file is there.
absl::StatusOr<std::string> WithoutLinks(const std::string& given) {
  std::filesystem::path path = NativePath(given);
  constexpr int kMaxLinks = 40;
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return Utf8Of(path);
    path = path.parent_path() / next;
  }
  return SystemError(ELOOP);
}

// Calls `make` until it has put a locked file at `name`. A file that is there without a lock was left by a writer that
// died. If its writer may be alive, `name` becomes one that nobody else has.
absl::Status TakeName(std::string& name, absl::FunctionRef<absl::Status()> make) {
  absl::Status made = make();
  for (; absl::IsAlreadyExists(made); made = make()) {
    const absl::StatusOr<NativeFile> other = NativeFile::OpenOrCreate(name);
    const bool removed = other.ok() && other->Lock(/*wait=*/false).ok() && other->IsAt(name) && RemoveFile(name);
    if (!removed) name = Utf8Of(FolderOf(name) / TemporaryName());
  }
  return made;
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
    for (std::filesystem::directory_iterator entry(NativePath(Native(path)), error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(Utf8Of(entry->path().filename()));
    }
    SPOOL_RETURN_IF_ERROR(SystemError(error));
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
    const std::filesystem::path native = NativePath(Native(path));
    if (std::filesystem::remove(native, error)) return absl::OkStatus();
    if (!error) return SystemError(ENOENT);
    // MinGW says only that it is not permitted.
    std::error_code ignored;
    const bool has_entries =
        std::filesystem::directory_iterator(native, ignored) != std::filesystem::directory_iterator();
    return has_entries ? SystemError(ENOTEMPTY) : SystemError(error);
  }

  absl::Status MakeDirectory(const std::string& path) override {
    std::error_code error;
    std::filesystem::create_directories(NativePath(Native(path)), error);
    return SystemError(error);
  }

  absl::Status Replace(const std::string& path, absl::FunctionRef<absl::Status(WritableFile&)> write) override {
    const std::string given = Native(path);
    if (const absl::StatusOr<NativeFileInfo> old = StatPath(given); !old.ok() || old->is_regular)
      return ReplaceLocalFile(given, given, write);
    // A pipe or a device is written to, not replaced.
    absl::StatusOr<NativeFile> opened = NativeFile::OpenToWrite(given);
    SPOOL_RETURN_IF_ERROR(opened.status());
    LocalWriter file(*std::move(opened));
    SPOOL_RETURN_IF_ERROR(write(file));
    return file.Flush();
  }
};

}  // namespace

std::optional<std::string> LocalPath(const std::string& path) {
  const std::string scheme = SchemeOf(path);
  return scheme.empty() || scheme == "file" ? std::optional(Native(path)) : std::nullopt;
}

std::string StagingPath(const std::string& path) {
  return Utf8Of(FolderOf(path) / Text(".spool-", Crc32(0, Utf8Of(NativePath(path).filename())), ".tmp"));
}

absl::Status ReplaceLocalFile(const std::string& path, const std::string& model,
                              absl::FunctionRef<absl::Status(WritableFile&)> write) {
  // A link stays a link.
  const absl::StatusOr<std::string> target = WithoutLinks(path);
  SPOOL_RETURN_IF_ERROR(target.status());
  std::string staging = StagingPath(*target);
  std::optional<LocalWriter> writer;
  const absl::Cleanup discard = [&] {
    if (writer.has_value() && writer->file().IsAt(staging)) RemoveFile(staging);
  };
  const auto adopt = [&](absl::StatusOr<NativeFile> file) -> absl::Status {
    SPOOL_RETURN_IF_ERROR(file.status());
    writer.emplace(*std::move(file)).file().Lock(/*wait=*/true).IgnoreError();
    return absl::OkStatus();
  };
  const bool unnamed = adopt(NativeFile::CreateUnnamed(Utf8Of(FolderOf(*target)))).ok();
  const auto create = [&] {
    SPOOL_RETURN_IF_ERROR(adopt(NativeFile::Create(staging)));
    // Until it was locked, another writer could take it for a dead one's.
    return writer->file().IsAt(staging) ? absl::OkStatus() : SystemError(EEXIST);
  };
  if (!unnamed) SPOOL_RETURN_IF_ERROR(TakeName(staging, create));
  writer->file().CopyAccess(model);
  SPOOL_RETURN_IF_ERROR(write(*writer));
  SPOOL_RETURN_IF_ERROR(writer->Sync());
  if (unnamed) SPOOL_RETURN_IF_ERROR(TakeName(staging, [&] { return writer->file().Link(staging); }));
  return RenameDurably(staging, *target);
}

std::unique_ptr<RandomAccessFile> ReaderOf(NativeFile file, FileInfo info) {
  return std::make_unique<LocalReader>(std::move(file), std::move(info));
}

std::shared_ptr<FileSystem> MakeLocalFileSystem() { return std::make_shared<LocalFileSystem>(); }

}  // namespace spool::internal
