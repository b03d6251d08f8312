#include <spool/base/platform/native_file.h>
#include <spool/base/platform/native_path.h>

namespace spool::internal {

absl::Status SystemError(int errno_value) {
  return {absl::ErrnoToStatusCode(errno_value), std::generic_category().message(errno_value)};
}

absl::Status SystemError(const std::error_code& error) {
  if (!error) return absl::OkStatus();
  const std::error_condition portable = error.default_error_condition();
  return portable.category() == std::generic_category() ? SystemError(portable.value())
                                                        : absl::UnknownError(error.message());
}

bool RemoveFile(const std::string& path) {
  std::error_code kept;
  return std::filesystem::remove(NativePath(path), kept);
}

}  // namespace spool::internal
