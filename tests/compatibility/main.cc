#include <cstdlib>
#include <iostream>

#include "tests/compatibility/check.h"

namespace compatibility {

void Check(const absl::Status& status, const char* file, int line) {
  if (status.ok()) return;
  std::cerr << file << ':' << line << ": " << status << '\n';
  std::abort();
}

void Check(bool holds, const char* file, int line) {
  if (!holds) Check(absl::UnknownError("it does not hold"), file, line);
}

void Check(std::initializer_list<spool::Tensor> tensors, const char* file, int line) {
  for (const spool::Tensor& tensor : tensors) Check(tensor.status(), file, line);
}

}  // namespace compatibility

int main(int argc, char** argv) {
  compatibility::Check(argc == 2);
  compatibility::UseOps();
  compatibility::UseTransforms();
  compatibility::UseExtensions();
  compatibility::UseNetworks();
  compatibility::UseDevices();
  compatibility::UseFiles();
  compatibility::OpenSavedFiles(argv[1]);
}
