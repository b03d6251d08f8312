#include <spool/backends/cuda/libraries/shared_library.h>
#include <spool/base/message.h>

namespace spool::internal::cuda {

void* SharedLibrary::Handle() {
  if (!library_.ok() && status_.ok()) library_ = DynamicLibrary::Open(file_);
  if (!library_.ok() && status_.ok()) {
    if (!companion_.empty()) DynamicLibrary::Open(SPOOL_CUDA_LIBRARY_DIR "/" + companion_).IgnoreError();
    library_ = DynamicLibrary::Open(SPOOL_CUDA_LIBRARY_DIR "/" + file_);
  }
  if (library_.ok()) return library_->handle();
  status_.Update(absl::UnavailableError(Text("cannot load ", file_, "; is it on LD_LIBRARY_PATH?")));
  return nullptr;
}

void* SharedLibrary::Address(const char* name) {
  if (void* own = library_.ok() ? nullptr : DynamicLibrary::OfProgram().Find(name)) return own;
  if (Handle() == nullptr) return nullptr;
  void* address = library_->Find(name);
  if (address == nullptr) status_.Update(absl::UnavailableError(Text(file_, " has no ", name)));
  return address;
}

}  // namespace spool::internal::cuda
