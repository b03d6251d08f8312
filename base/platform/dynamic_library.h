// DynamicLibrary: a shared library that is loaded while the program runs.
#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace spool::internal {

// A library stays loaded unless it is closed: the program may keep pointers into it.
class DynamicLibrary {
 public:
  // A name without a slash is looked for on the loader's path.
  static absl::StatusOr<DynamicLibrary> Open(const std::string& path);

  // The symbols of the program, and of the libraries that it links.
  static DynamicLibrary OfProgram();

  // Null if there is no such symbol.
  void* Find(const char* symbol) const;

  // The operating system's own.
  void* handle() const { return handle_; }

  void Close() const;

 private:
  explicit DynamicLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace spool::internal
