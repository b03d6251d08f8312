// The cache has a source and a library for each build, named by a hash of the source, the command and the compiler's
// version.
#include <spool/base/message.h>
#include <spool/base/platform/process.h>
#include <spool/base/platform/subprocess.h>
#include <spool/codegen/native_cache.h>
#include <spool/io/file_systems/file.h>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>
#include <random>

namespace spool::internal {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::string> CacheFolder() {
  fs::path caches = EnvironmentVariable("XDG_CACHE_HOME");
  if (!caches.is_absolute()) caches = fs::path(EnvironmentVariable("HOME")) / ".cache";
  if (!caches.is_absolute())
    return absl::FailedPreconditionError("native code needs XDG_CACHE_HOME or HOME for its cache");
  const std::string path = (caches / "spool" / "native").string();
  absl::StatusOr<std::string> folder = PrivateFolder(path);
  return folder.ok() ? folder : Prefixed("cannot keep native code in " + Quoted(path), folder.status());
}

// Removes the files that were written longest ago. A process that has loaded one keeps it.
void TrimCache(const std::string& folder) {
  constexpr size_t kMaxFiles = 512;
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (fs::directory_iterator file(folder, error); file != fs::directory_iterator(); file.increment(error))
    files.emplace_back(file->last_write_time(error), file->path());
  std::ranges::sort(files);
  for (size_t i = 0; i + kMaxFiles < files.size(); ++i) fs::remove(files[i].second, error);
}

// The library gets its name only once it is whole.
absl::Status RunCompiler(std::vector<std::string> command, const std::string& stem) {
  const std::string partial = Text(stem, ".", std::random_device()(), ".partial");
  command.insert(command.end(), {stem + ".c", "-o", partial, "-lm"});
  const absl::StatusOr<FinishedProgram> run = RunProgram(command);
  SPOOL_RETURN_IF_ERROR(run.status());
  const absl::StatusOr<NativeFile> library = NativeFile::OpenToRead(partial);
  if (run->succeeded && library.ok() && library->Sync().ok()) return RenameDurably(partial, stem + ".so");
  std::error_code ignored;
  fs::remove(partial, ignored);
  return absl::InternalError(
      Text("the C compiler ", Quoted(command[0]), " failed on ", Quoted(stem + ".c"), ": ", Printable(run->output)));
}

}  // namespace

absl::StatusOr<DynamicLibrary> BuildLibrary(const std::string& source, absl::Span<const std::string> flags) {
  std::vector<std::string> command = absl::StrSplit(EnvironmentVariable("CC"), ' ', absl::SkipEmpty());
  if (command.empty()) command = {"cc"};
  command.emplace_back("--version");
  const absl::StatusOr<FinishedProgram> version = RunProgram(command);
  if (absl::IsUnimplemented(version.status())) return Prefixed("there is no native code here", version.status());
  if (!version.ok()) {
    return absl::FailedPreconditionError(Text("native code needs a C compiler, and ", Quoted(command[0]),
                                              " cannot be started: ", version.status().message(),
                                              ". Set CC to one, or leave `native` off"));
  }
  command.back() = "-std=c99";
  command.insert(command.end(), {"-O2", "-fPIC", "-shared", "-fno-math-errno", "-ffp-contract=fast"});
  command.insert(command.end(), flags.begin(), flags.end());

  const absl::StatusOr<std::string> folder = CacheFolder();
  SPOOL_RETURN_IF_ERROR(folder.status());
  const size_t hash = std::hash<std::string>()(Text(version->output, absl::StrJoin(command, " "), source));
  // The hash only finds a build. Its source says whether it is the right one.
  std::string stem;
  for (int collisions = 0; stem.empty() || ReadWhole(stem + ".c").value_or(source) != source; ++collisions)
    stem = Text(*folder, "/", absl::StrCat(absl::Hex(hash)), "-", collisions);
  if (StatPath(stem + ".c").ok()) {
    if (absl::StatusOr<DynamicLibrary> built = DynamicLibrary::Open(stem + ".so"); built.ok()) return built;
  }
  TrimCache(*folder);
  SPOOL_RETURN_IF_ERROR(ReplaceFile(stem + ".c", source));
  SPOOL_RETURN_IF_ERROR(RunCompiler(std::move(command), stem));
  return DynamicLibrary::Open(stem + ".so");
}

}  // namespace spool::internal
