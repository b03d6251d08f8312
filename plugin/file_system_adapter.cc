// A plugin's file system as a FileSystem.
#include <spool/base/message.h>
#include <spool/io/block_cache.h>
#include <spool/plugin/adapters.h>

namespace spool::internal {
namespace {

// A reader or a writer. Its handle may be null, and is closed even so.
class OpenedByPlugin {
 public:
  OpenedByPlugin(const SpoolFileSystem& callbacks, void* handle, void (*close)(void*))
      : callbacks_(callbacks), handle_(handle), close_(close) {}
  OpenedByPlugin(const OpenedByPlugin&) = delete;
  OpenedByPlugin& operator=(const OpenedByPlugin&) = delete;
  ~OpenedByPlugin() { close_(handle_); }

  template <class Callback, class... Arguments>
  absl::Status Call(Callback SpoolFileSystem::*callback, Arguments... arguments) const {
    return CallPlugin([&](SpoolError* error) { return (callbacks_.*callback)(handle_, arguments..., error); });
  }

 private:
  const SpoolFileSystem& callbacks_;
  void* handle_;
  void (*close_)(void*);
};

FileInfo InfoFromAbi(const SpoolFileInfo& info) {
  return {std::max<int64_t>(info.size, 0), info.is_directory != 0, TextIn(info.version)};
}

class PluginReader final : public RandomAccessFile {
 public:
  PluginReader(const SpoolFileSystem& callbacks, void* handle, const SpoolFileInfo& info)
      : RandomAccessFile(InfoFromAbi(info)), file_(callbacks, handle, callbacks.close_reader) {}

 private:
  absl::Status ReadRange(int64_t offset, absl::Span<char> bytes) const override {
    return file_.Call(&SpoolFileSystem::read, offset, bytes.data(), std::ssize(bytes));
  }

  OpenedByPlugin file_;
};

class PluginWriter final : public WritableFile {
 public:
  PluginWriter(const SpoolFileSystem& callbacks, void* handle) : file_(callbacks, handle, callbacks.close_writer) {}
  ~PluginWriter() override { file_.Call(&SpoolFileSystem::flush).IgnoreError(); }

  absl::Status Append(std::string_view bytes) override {
    return file_.Call(&SpoolFileSystem::append, bytes.data(), std::ssize(bytes));
  }
  absl::Status Flush() override { return file_.Call(&SpoolFileSystem::flush); }
  absl::Status Sync() override { return file_.Call(&SpoolFileSystem::sync); }

 private:
  OpenedByPlugin file_;
};

// Once it is registered it is never destroyed, so its files may refer to it.
class PluginFileSystem final : public FileSystem {
 public:
  explicit PluginFileSystem(const SpoolFileSystem& callbacks) : callbacks_(callbacks) {}

  absl::StatusOr<std::unique_ptr<RandomAccessFile>> Open(const std::string& path) override {
    void* handle = nullptr;
    auto info = Blank<SpoolFileInfo>();
    SPOOL_RETURN_IF_ERROR(Call(callbacks_.open, path.c_str(), &handle, &info));
    return std::make_unique<PluginReader>(callbacks_, handle, info);
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    auto info = Blank<SpoolFileInfo>();
    SPOOL_RETURN_IF_ERROR(Call(callbacks_.stat, path.c_str(), &info));
    return InfoFromAbi(info);
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override {
    if (callbacks_.list == nullptr) return FileSystem::List(path);
    std::vector<std::string> names;
    const auto add = [](void* list, const char* name) { static_cast<decltype(names)*>(list)->emplace_back(name); };
    SPOOL_RETURN_IF_ERROR(Call(callbacks_.list, path.c_str(), +add, &names));
    std::ranges::sort(names);
    return names;
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override {
    if (callbacks_.create == nullptr) return FileSystem::Create(path);
    void* handle = nullptr;
    SPOOL_RETURN_IF_ERROR(Call(callbacks_.create, path.c_str(), &handle));
    return std::make_unique<PluginWriter>(callbacks_, handle);
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    if (callbacks_.rename == nullptr) return FileSystem::Rename(from, to);
    return Call(callbacks_.rename, from.c_str(), to.c_str());
  }

  absl::Status Delete(const std::string& path) override {
    return callbacks_.remove == nullptr ? FileSystem::Delete(path) : Call(callbacks_.remove, path.c_str());
  }

  absl::Status MakeDirectory(const std::string& path) override {
    if (callbacks_.make_directory == nullptr) return FileSystem::MakeDirectory(path);
    return Call(callbacks_.make_directory, path.c_str());
  }

 private:
  template <class Callback, class... Arguments>
  absl::Status Call(Callback callback, Arguments... arguments) const {
    return CallPlugin([&](SpoolError* error) { return callback(callbacks_.data, arguments..., error); });
  }

  const SpoolFileSystem callbacks_;
};

}  // namespace

absl::StatusOr<NamedFileSystem> AdaptFileSystem(const SpoolFileSystem& files) {
  SPOOL_RETURN_IF_ERROR(RequireCallbacks({{"stat", files.stat != nullptr},
                                          {"open", files.open != nullptr},
                                          {"read", files.read != nullptr},
                                          {"close_reader", files.close_reader != nullptr}}));
  if (files.create != nullptr) {
    SPOOL_RETURN_IF_ERROR(RequireCallbacks({{"append", files.append != nullptr},
                                            {"flush", files.flush != nullptr},
                                            {"sync", files.sync != nullptr},
                                            {"close_writer", files.close_writer != nullptr},
                                            {"rename", files.rename != nullptr},
                                            {"remove", files.remove != nullptr}}));
  }
  const std::shared_ptr<FileSystem> adapted = std::make_shared<PluginFileSystem>(files);
  return NamedFileSystem{files.scheme, files.cached != 0 ? WithBlockCache(adapted) : adapted};
}

}  // namespace spool::internal
