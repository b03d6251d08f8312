// Finds the functions of a CUDA library on their first use, so that a program starts without loading it.
#pragma once

#include <spool/base/platform/dynamic_library.h>

#include <absl/status/status.h>

#include <string>

#define SPOOL_QUOTED(name) #name
// In a struct whose first member is a SharedLibrary `library`: a member that points to the function of that name.
// The name is expanded first, as the library's own header would.
#define SPOOL_FUNCTION(function) \
  decltype(&::function) function = library.Find<decltype(::function)>(SPOOL_QUOTED(function))

namespace spool::internal::cuda {

class SharedLibrary {
 public:
  // The library opens its `companion` by name alone, so where the loader would not find that, it is loaded first.
  explicit SharedLibrary(std::string file, std::string companion = "")
      : file_(std::move(file)), companion_(std::move(companion)) {}

  // Takes the program's own, if it links the library. Otherwise it looks on the loader's path, and then in the toolkit
  // that Spool was built with.
  template <class Function>
  Function* Find(const char* name) {
    return reinterpret_cast<Function*>(Address(name));
  }
  // Loads it even if the program links it. Null if that fails.
  void* Handle();
  // Whether all were found.
  const absl::Status& status() const { return status_; }

 private:
  void* Address(const char* name);

  std::string file_;
  std::string companion_;
  // Never closed.
  absl::StatusOr<DynamicLibrary> library_;
  absl::Status status_;
};

}  // namespace spool::internal::cuda
