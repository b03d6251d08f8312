// The remote file system behind the C ABI, for LoadPlugin. It has the default options, and the host's cache.
#include <spool/plugin/abi.h>
#include <spool/plugin/remote/file_system.h>

#include <cstdio>

namespace {

spool::FileSystem& Web() {
  static const auto* const files = new auto(spool::internal::MakeWebFileSystem({}));
  return **files;
}

int Report(SpoolError* error, absl::FunctionRef<absl::Status()> work) noexcept try {
  const absl::Status status = work();
  std::snprintf(error->message, sizeof(error->message), "%s", std::string(status.message()).c_str());
  return status.raw_code();
} catch (const std::bad_alloc&) {
  return SPOOL_RESOURCE_EXHAUSTED;
}

void Describe(const spool::FileInfo& known, SpoolFileInfo* info) {
  info->size = known.size;
  // A part of a version would not tell it from others.
  if (known.version.size() < sizeof(info->version)) known.version.copy(info->version, known.version.size());
}

constexpr SpoolFileSystem For(const char* scheme) {
  SpoolFileSystem files = {};
  files.struct_size = sizeof(files);
  files.scheme = scheme;
  files.cached = 1;
  files.stat = [](void*, const char* path, SpoolFileInfo* info, SpoolError* error) {
    return Report(error, [&] {
      const absl::StatusOr<spool::FileInfo> found = Web().Stat(path);
      if (found.ok()) Describe(*found, info);
      return found.status();
    });
  };
  files.open = [](void*, const char* path, void** reader, SpoolFileInfo* info, SpoolError* error) {
    return Report(error, [&] {
      absl::StatusOr<std::unique_ptr<spool::RandomAccessFile>> file = Web().Open(path);
      if (!file.ok()) return file.status();
      Describe((*file)->info(), info);
      *reader = file->release();
      return absl::OkStatus();
    });
  };
  files.read = [](void* reader, int64_t offset, char* bytes, int64_t count, SpoolError* error) {
    return Report(error, [&] {
      return static_cast<spool::RandomAccessFile*>(reader)->Read(offset, absl::MakeSpan(bytes, count));
    });
  };
  files.close_reader = [](void* reader) { delete static_cast<spool::RandomAccessFile*>(reader); };
  return files;
}

constexpr SpoolFileSystem kHttp = For("http");
constexpr SpoolFileSystem kHttps = For("https");
constexpr SpoolFileSystem kGcs = For("gs");
constexpr const SpoolFileSystem* kAll[] = {&kHttp, &kHttps, &kGcs};

}  // namespace

const SpoolPlugin spool_plugin = {sizeof(SpoolPlugin), SPOOL_ABI_VERSION, "remote", nullptr, 0, nullptr, 0, kAll,
                                  std::size(kAll)};
