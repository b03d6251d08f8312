// The files are those of the kernel's Documentation/admin-guide/cgroup-v2.rst and scheduler/sched-bwc.rst.
#include <spool/base/platform/native_file.h>
#include <spool/base/platform/process.h>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <climits>
#include <vector>

namespace spool::internal {
namespace {

// Empty if it cannot be read. These files do not know their sizes.
std::string SmallFile(const std::string& path) {
  const absl::StatusOr<NativeFile> file = NativeFile::OpenToRead(path);
  std::string text(file.ok() ? 16 << 10 : 0, '\0');
  if (file.ok()) text.resize(file->ReadAt(0, absl::MakeSpan(text)).value_or(0));
  return text;
}

// For "150000 100000": microseconds of CPU time, in each period. Without a quota, the first is "max" or -1.
int64_t CoresFor(const std::string& setting) {
  const std::pair<std::string, std::string> words = absl::StrSplit(setting, ' ');
  int64_t quota = 0;
  int64_t period = 0;
  const bool limited =
      absl::SimpleAtoi(words.first, &quota) && absl::SimpleAtoi(words.second, &period) && quota > 0 && period > 0;
  return limited ? (quota - 1) / period + 1 : INT_MAX;
}

}  // namespace

int CgroupCores(const std::string& root) {
  int64_t cores = INT_MAX;
  for (const auto line : absl::StrSplit(SmallFile(root + "/proc/self/cgroup"), '\n')) {
    // "id:controllers:path". Version 2 names no controllers.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, "cpu") == 0) continue;
    // Every ancestor's quota holds too. A container may see only its own group, as the root.
    for (std::string group = fields[2] + "/"; group.find('/') != std::string::npos;) {
      group.erase(group.rfind('/'));
      const std::string folder = absl::StrCat(root, fields[1].empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu", group);
      cores = std::min(cores, CoresFor(fields[1].empty() ? SmallFile(folder + "/cpu.max")
                                                         : SmallFile(folder + "/cpu.cfs_quota_us") + " " +
                                                               SmallFile(folder + "/cpu.cfs_period_us")));
    }
  }
  return static_cast<int>(cores);
}

}  // namespace spool::internal
