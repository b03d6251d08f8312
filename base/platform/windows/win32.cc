#include <spool/base/platform/native_file.h>
#include <spool/base/platform/native_path.h>
#include <spool/base/platform/windows/win32.h>

#include <cerrno>

namespace spool::internal {

absl::Status WindowsError(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return SystemError(ENOENT);
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return SystemError(EEXIST);
    case ERROR_ACCESS_DENIED: return SystemError(EACCES);
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return SystemError(ENOSPC);
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY: return SystemError(ENOMEM);
    case ERROR_FILENAME_EXCED_RANGE: return SystemError(ENAMETOOLONG);
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION: return absl::UnavailableError("another program has the file open");
    default: break;
  }
  wchar_t text[512];
  const DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  const DWORD length = FormatMessageW(flags, nullptr, error, 0, text, static_cast<DWORD>(std::size(text)), nullptr);
  return absl::UnknownError(Utf8Of(std::wstring(text, length)) + "(Windows error " + std::to_string(error) + ")");
}

std::filesystem::path NativePath(std::string_view utf8) {
  std::wstring wide(utf8.size(), L'\0');
  const auto size = static_cast<int>(utf8.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, utf8.data(), size, wide.data(), size));
  return wide;
}

std::string Utf8Of(const std::filesystem::path& path) {
  const std::wstring& wide = path.native();
  std::string utf8(3 * wide.size(), '\0');
  utf8.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), utf8.data(),
                                  static_cast<int>(utf8.size()), nullptr, nullptr));
  return utf8;
}

}  // namespace spool::internal
