#include <spool/base/message.h>
#include <spool/io/file_system.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/path.h>

#include <absl/cleanup/cleanup.h>

#include <map>
#include <mutex>
#include <random>

namespace spool {
namespace internal {
namespace {

struct Schemes {
  // It is never destroyed, so that files can be saved by the destructors of static objects.
  static Schemes& Get() {
    static auto* const schemes = new Schemes;
    return *schemes;
  }

  std::mutex mutex;
  std::map<std::string, std::shared_ptr<FileSystem>> known = {{"file", MakeLocalFileSystem()},
                                                              {"mem", MakeMemoryFileSystem()}};
};

}  // namespace

absl::Status RegisterFileSystems(const std::vector<NamedFileSystem>& all) {
  const std::lock_guard lock(Schemes::Get().mutex);
  auto known = Schemes::Get().known;
  for (const auto& [name, files] : all) {
    const std::string scheme = SchemeOf(name + "://");
    if (scheme.empty() || scheme.size() != name.size())
      return Invalid(Quoted(name), " is no scheme: one is a letter, and then letters, digits, +, - or .");
    if (files == nullptr) return Invalid("the file system for ", Quoted(name), " is null");
    if (!known.emplace(scheme, files).second)
      return absl::AlreadyExistsError(Text("the scheme ", Quoted(name), " is taken"));
  }
  Schemes::Get().known.swap(known);
  return absl::OkStatus();
}

absl::Status CannotDo(const char* action) { return absl::UnimplementedError(Text("this file system cannot ", action)); }

std::string TemporaryName() {
  std::random_device random;
  return Text(".spool-", random(), "-", random(), ".tmp");
}

}  // namespace internal

using internal::CannotDo;
using internal::Text;

absl::Status RandomAccessFile::Read(int64_t offset, absl::Span<char> bytes) const {
  if (offset < 0 || offset > size() || std::ssize(bytes) > size() - offset)
    return absl::OutOfRangeError(Text("cannot read ", bytes.size(), " bytes from ", offset, " of ", size()));
  return bytes.empty() ? absl::OkStatus() : ReadRange(offset, bytes);
}

absl::StatusOr<std::vector<std::string>> FileSystem::List(const std::string&) { return CannotDo("list directories"); }
absl::StatusOr<std::unique_ptr<WritableFile>> FileSystem::Create(const std::string&) { return CannotDo("write files"); }
absl::Status FileSystem::Rename(const std::string&, const std::string&) { return CannotDo("rename files"); }
absl::Status FileSystem::Delete(const std::string&) { return CannotDo("delete files"); }
absl::Status FileSystem::MakeDirectory(const std::string&) { return CannotDo("make directories"); }

absl::Status FileSystem::Replace(const std::string& path, absl::FunctionRef<absl::Status(WritableFile&)> write) {
  const std::string temporary = SiblingPath(path, internal::TemporaryName());
  absl::StatusOr<std::unique_ptr<WritableFile>> file = Create(temporary);
  SPOOL_RETURN_IF_ERROR(file.status());
  absl::Cleanup discard = [&] {
    file->reset();
    Delete(temporary).IgnoreError();
  };
  SPOOL_RETURN_IF_ERROR(write(**file));
  SPOOL_RETURN_IF_ERROR((*file)->Sync());
  file->reset();
  SPOOL_RETURN_IF_ERROR(Rename(temporary, path));
  std::move(discard).Cancel();
  return absl::OkStatus();
}

absl::Status RegisterFileSystem(const std::string& scheme, std::shared_ptr<FileSystem> files) {
  const absl::Status status = internal::RegisterFileSystems({{scheme, std::move(files)}});
  return status.ok() ? status : internal::Prefixed("RegisterFileSystem", status);
}

absl::StatusOr<FileSystem*> FindFileSystem(const std::string& path) {
  if (path.find('\0') != std::string::npos) return internal::Invalid("the path contains a zero byte");
  const std::string scheme = internal::SchemeOf(path);
  internal::Schemes& schemes = internal::Schemes::Get();
  const std::lock_guard lock(schemes.mutex);
  const auto found = schemes.known.find(scheme.empty() ? "file" : scheme);
  if (found != schemes.known.end()) return found->second.get();
  const bool remote = scheme == "http" || scheme == "https" || scheme == "gs";
  return absl::FailedPreconditionError(Text("there is no file system for ", scheme, "://; ",
                                            remote ? "link spool::remote, and call EnableRemoteFiles"
                                                   : "load a plugin that has one, or call RegisterFileSystem"));
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  absl::StatusOr<std::string> contents = internal::ReadWhole(path);
  SPOOL_RETURN_IF_ERROR(internal::ReportAbout("ReadFile", path, contents.status()));
  return contents;
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  return internal::ReportAbout("WriteFile", path, internal::ReplaceFile(path, contents));
}

}  // namespace spool
