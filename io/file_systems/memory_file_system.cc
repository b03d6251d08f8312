// Files that last as long as the process, with the errors that local ones would give.
#include <spool/base/message.h>
#include <spool/io/file_system.h>
#include <spool/io/file_systems/file.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>

namespace spool::internal {
namespace {

// It only grows, so a reader's part of it never changes.
struct MemoryContents {
  FileInfo Info() const {
    const std::lock_guard lock(mutex);
    return {.size = std::ssize(bytes), .version = Text(serial, "-", bytes.size())};
  }

  int64_t serial = 0;
  mutable std::mutex mutex;
  std::string bytes;
};

class MemoryReader final : public RandomAccessFile {
 public:
  explicit MemoryReader(std::shared_ptr<MemoryContents> file)
      : RandomAccessFile(file->Info()), file_(std::move(file)) {}

 private:
  absl::Status ReadRange(int64_t offset, absl::Span<char> bytes) const override {
    const std::lock_guard lock(file_->mutex);
    file_->bytes.copy(bytes.data(), bytes.size(), offset);
    return absl::OkStatus();
  }

  std::shared_ptr<const MemoryContents> file_;
};

class MemoryWriter final : public WritableFile {
 public:
  explicit MemoryWriter(std::shared_ptr<MemoryContents> file) : file_(std::move(file)) {}

  absl::Status Append(std::string_view bytes) override try {
    const std::lock_guard lock(file_->mutex);
    file_->bytes += bytes;
    return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    return SystemError(ENOMEM);
  }
  absl::Status Flush() override { return absl::OkStatus(); }
  absl::Status Sync() override { return absl::OkStatus(); }

 private:
  std::shared_ptr<MemoryContents> file_;
};

class MemoryFileSystem final : public FileSystem {
 public:
  absl::StatusOr<std::unique_ptr<RandomAccessFile>> Open(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(KeyOf(path));
    if (found == entries_.end()) return SystemError(ENOENT);
    if (found->second == nullptr) return SystemError(EISDIR);
    return std::make_unique<MemoryReader>(found->second);
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(KeyOf(path));
    if (found == entries_.end()) return SystemError(ENOENT);
    return found->second != nullptr ? found->second->Info() : FileInfo{.is_directory = true};
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    const Key folder = KeyOf(path);
    SPOOL_RETURN_IF_ERROR(CheckIsDirectory(folder));
    return NamesIn(folder);
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    const Key key = KeyOf(path);
    if (entries_.contains(key)) return SystemError(EEXIST);
    SPOOL_RETURN_IF_ERROR(CheckIsDirectory({key.begin(), key.end() - 1}));
    const auto file = std::make_shared<MemoryContents>();
    file->serial = ++files_created_;
    return std::make_unique<MemoryWriter>(entries_[key] = file);
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    const std::lock_guard lock(mutex_);
    const auto source = entries_.find(KeyOf(from));
    const Key target = KeyOf(to);
    if (source == entries_.end()) return SystemError(ENOENT);
    if (source->second == nullptr || CheckIsDirectory(target).ok()) return SystemError(EISDIR);
    SPOOL_RETURN_IF_ERROR(CheckIsDirectory({target.begin(), target.end() - 1}));
    entries_[target] = source->second;
    if (source->first != target) entries_.erase(source);
    return absl::OkStatus();
  }

  absl::Status Delete(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    const Key key = KeyOf(path);
    if (key.empty()) return SystemError(EPERM);
    if (!NamesIn(key).empty()) return SystemError(ENOTEMPTY);
    return entries_.erase(key) > 0 ? absl::OkStatus() : SystemError(ENOENT);
  }

  absl::Status MakeDirectory(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    Key folder;
    for (const std::string& name : KeyOf(path)) {
      folder.push_back(name);
      if (entries_[folder] != nullptr) return SystemError(ENOTDIR);
    }
    return absl::OkStatus();
  }

 private:
  // The names from the root down. In their order, what is in a directory comes straight after it.
  using Key = std::vector<std::string>;

  static Key KeyOf(std::string_view path) {
    Key key;
    for (size_t start = path.find(':') + 1, end = 0; start < path.size(); start = end + 1) {
      end = std::min(path.find('/', start), path.size());
      const std::string_view name = path.substr(start, end - start);
      if (name == ".." && !key.empty()) key.pop_back();
      if (!name.empty() && name != "." && name != "..") key.emplace_back(name);
    }
    return key;
  }

  absl::Status CheckIsDirectory(const Key& key) const {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return SystemError(ENOENT);
    return found->second == nullptr ? absl::OkStatus() : SystemError(ENOTDIR);
  }

  std::vector<std::string> NamesIn(const Key& folder) const {
    std::vector<std::string> names;
    for (auto entry = entries_.upper_bound(folder); entry != entries_.end(); ++entry) {
      if (std::ranges::mismatch(folder, entry->first).in1 != folder.end()) break;
      if (entry->first.size() == folder.size() + 1) names.push_back(entry->first.back());
    }
    return names;
  }

  std::mutex mutex_;
  // Null for a directory.
  std::map<Key, std::shared_ptr<MemoryContents>> entries_ = {{Key(), nullptr}};
  int64_t files_created_ = 0;
};

}  // namespace

std::shared_ptr<FileSystem> MakeMemoryFileSystem() { return std::make_shared<MemoryFileSystem>(); }

}  // namespace spool::internal
