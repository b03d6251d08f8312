// A program that is written against the names that the manual shows, and files that were saved through it. Later
// versions must build it and open them as they are.
#pragma once

#include <spool/spool.h>

#include <initializer_list>
#include <string>

namespace compatibility {

// Each ends the program, with the place of the call, unless all is well.
void Check(bool holds, const char* file = __builtin_FILE(), int line = __builtin_LINE());
void Check(const absl::Status& status, const char* file = __builtin_FILE(), int line = __builtin_LINE());
void Check(std::initializer_list<spool::Tensor> tensors, const char* file = __builtin_FILE(),
           int line = __builtin_LINE());

inline bool Close(const spool::Tensor& a, const spool::Tensor& b) {
  return a.shape() == b.shape() && AllClose(a, b).Item<bool>().value_or(false);
}

void UseOps();
void UseTransforms();
void UseExtensions();
void UseNetworks();
void UseDevices();
void UseFiles();
void OpenSavedFiles(const std::string& folder);

}  // namespace compatibility
