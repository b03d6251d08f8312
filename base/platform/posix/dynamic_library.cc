#include <spool/base/platform/dynamic_library.h>
#include <spool/base/quoting.h>

#include <dlfcn.h>

namespace spool::internal {

absl::StatusOr<DynamicLibrary> DynamicLibrary::Open(const std::string& path) {
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return DynamicLibrary(handle);
  return absl::InvalidArgumentError(Printable(dlerror()));  // NOLINT(concurrency-mt-unsafe)
}

DynamicLibrary DynamicLibrary::OfProgram() { return DynamicLibrary(RTLD_DEFAULT); }

void* DynamicLibrary::Find(const char* symbol) const { return dlsym(handle_, symbol); }

void DynamicLibrary::Close() const { dlclose(handle_); }

}  // namespace spool::internal
