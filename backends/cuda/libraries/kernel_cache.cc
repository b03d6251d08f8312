// An entry is a line with the format's version, the key, the code, and a checksum of those.
#include <spool/backends/cuda/libraries/kernel_cache.h>
#include <spool/base/platform/process.h>
#include <spool/io/file_system.h>
#include <spool/io/file_systems/file.h>

#include <absl/strings/str_cat.h>

namespace spool::internal::cuda {
namespace {

// Keys share so many files, which bounds the size of the cache.
constexpr uint32_t kFiles = 4096;
constexpr size_t kChecksumBytes = 8;

// Empty if there is to be no cache.
std::string Folder() {
  if (const std::string chosen = EnvironmentVariable("SPOOL_CUDA_KERNEL_CACHE"); !chosen.empty())
    return chosen == "0" ? "" : chosen;
  if (const std::string caches = EnvironmentVariable("XDG_CACHE_HOME"); !caches.empty())
    return caches + "/spool/kernels";
  const std::string home = EnvironmentVariable("HOME");
  return home.empty() ? "" : home + "/.cache/spool/kernels";
}

std::string PathOf(const std::string& folder, std::string_view key) {
  return absl::StrCat(folder, "/", Crc32(0, key) % kFiles);
}

std::string Head(std::string_view key) { return absl::StrCat("spool kernel 1 ", key.size(), "\n", std::string(key)); }

std::string Checksum(std::string_view bytes) { return absl::StrCat(absl::Hex(Crc32(0, bytes), absl::kZeroPad8)); }

}  // namespace

std::string FindCachedCode(std::string_view key) {
  const std::string folder = Folder();
  if (folder.empty() || !MakeLocalFileSystem()->Stat(PathOf(folder, key)).ok()) return "";
  const std::string entry = ReadFile(PathOf(folder, key)).value_or("");
  const std::string head = Head(key);
  if (entry.size() <= head.size() + kChecksumBytes || !entry.starts_with(head)) return "";
  const std::string_view checked(entry.data(), entry.size() - kChecksumBytes);
  return entry.ends_with(Checksum(checked)) ? std::string(checked.substr(head.size())) : "";
}

void CacheCode(std::string_view key, std::string_view code) {
  const std::string folder = Folder();
  if (folder.empty() || !MakeLocalFileSystem()->MakeDirectory(folder).ok()) return;
  const std::string checked = Head(key).append(code);
  MakeLocalFileSystem()
      ->Replace(PathOf(folder, key), [&](WritableFile& file) { return file.Append(checked + Checksum(checked)); })
      .IgnoreError();
}

}  // namespace spool::internal::cuda
