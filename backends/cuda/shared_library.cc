#include <spool/abstract/message.h>
#include <spool/backends/cuda/shared_library.h>

#include <dlfcn.h>

namespace spool::internal::cuda {

void* SharedLibrary::Address(const char* name) {
  if (void* own = handle_ == nullptr ? dlsym(RTLD_DEFAULT, name) : nullptr) return own;
  for (const std::string& path : {file_, SPOOL_CUDA_LIBRARY_DIR "/" + file_}) {
    if (handle_ == nullptr && status_.ok()) handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (handle_ == nullptr) {
    status_.Update(absl::UnavailableError(Text("cannot load ", file_, "; is it on LD_LIBRARY_PATH?")));
    return nullptr;
  }
  void* address = dlsym(handle_, name);
  if (address == nullptr) status_.Update(absl::UnavailableError(Text(file_, " has no ", name)));
  return address;
}

}  // namespace spool::internal::cuda
