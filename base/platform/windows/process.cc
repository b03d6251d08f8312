#include <spool/base/platform/native_path.h>
#include <spool/base/platform/process.h>
#include <spool/base/platform/subprocess.h>
#include <spool/base/platform/windows/win32.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <thread>

namespace spool::internal {

std::string EnvironmentVariable(const char* name) {
  const std::filesystem::path wide_name = NativePath(name);
  std::wstring value(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  const DWORD length = GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size()));
  value.resize(length < value.size() ? length : 0);
  return Utf8Of(value);
}

int UsableCores() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  // The masks cover only one group of up to 64 cores.
  if (GetProcessAffinityMask(GetCurrentProcess(), &own, &all) != 0 && own != all) return std::popcount(own);
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

int QuotaCores() { return INT_MAX; }

int ForkCount() { return 0; }

// Large pages take a privilege, and an allocator of their own.
void PreferHugePages(void*, int64_t) {}

absl::StatusOr<FinishedProgram> RunProgram(absl::Span<const std::string>) {
  return absl::UnimplementedError("Spool starts no programs on Windows");
}

}  // namespace spool::internal
