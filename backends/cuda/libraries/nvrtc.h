// Compiles CUDA source while the program runs, with NVRTC, which is loaded for the first source.
#pragma once

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <string>
#include <vector>

namespace spool::internal::cuda {

// A header that such a source can include. The build generates the list.
struct EmbeddedHeader {
  const char* name;
  const char* text;
};
absl::Span<const EmbeddedHeader> EmbeddedHeaders();

// What cudaLaunchKernel takes for each of the extern "C" kernels in `names`. They stay loaded.
absl::StatusOr<std::vector<const void*>> CompileKernels(int ordinal, const std::string& source,
                                                        absl::Span<const std::string> names);

}  // namespace spool::internal::cuda
