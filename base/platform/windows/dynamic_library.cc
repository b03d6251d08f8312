#include <spool/base/platform/dynamic_library.h>
#include <spool/base/platform/native_path.h>
#include <spool/base/platform/windows/win32.h>

namespace spool::internal {

absl::StatusOr<DynamicLibrary> DynamicLibrary::Open(const std::string& path) {
  const bool by_name = path.find_first_of(kPathSeparators) == std::string::npos;
  std::error_code error;
  std::filesystem::path file = by_name ? NativePath(path) : std::filesystem::absolute(NativePath(path), error);
  // A name that ends in a dot gets no ".dll".
  if (!by_name && !file.has_extension()) file += ".";
  // Its own dependencies are looked for beside it, and never in the working folder. A bad file opens no dialog.
  const DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (by_name ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  const HMODULE module = LoadLibraryExW(file.make_preferred().c_str(), nullptr, search);
  const absl::Status loaded = Succeeded(module != nullptr);
  SetThreadErrorMode(mode, nullptr);
  if (!loaded.ok()) return absl::InvalidArgumentError(loaded.message());
  return DynamicLibrary(module);
}

DynamicLibrary DynamicLibrary::OfProgram() { return DynamicLibrary(GetModuleHandleW(nullptr)); }

void* DynamicLibrary::Find(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

void DynamicLibrary::Close() const { FreeLibrary(static_cast<HMODULE>(handle_)); }

}  // namespace spool::internal
