// Finds the functions of a CUDA library on their first use, so that a program starts without loading it.
#pragma once

#include <spool/base/platform/dynamic_library.h>

#include <absl/status/status.h>

#include <string>

// Sets `pointer` to the function. It expands the name first, as the library's own header would.
#define SPOOL_FIND(library, pointer, function) (library).Find(pointer, SPOOL_QUOTED(function))
#define SPOOL_QUOTED(name) #name

namespace spool::internal::cuda {

class SharedLibrary {
 public:
  explicit SharedLibrary(std::string file) : file_(std::move(file)) {}

  // Takes the program's own, if it links the library. Otherwise it looks on the loader's path, and then in the toolkit
  // that Spool was built with.
  template <class Function>
  void Find(Function*& pointer, const char* name) {
    pointer = reinterpret_cast<Function*>(Address(name));
  }
  // Whether all were found.
  const absl::Status& status() const { return status_; }

 private:
  void* Address(const char* name);

  std::string file_;
  // Never closed.
  absl::StatusOr<DynamicLibrary> library_;
  absl::Status status_;
};

}  // namespace spool::internal::cuda
