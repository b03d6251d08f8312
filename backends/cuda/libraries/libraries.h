// Libraries: one GPU's adapters, which are opened on their first use, and the plans that they have made.
#pragma once

#include <spool/backends/cuda/cuda_library.h>
#include <spool/backends/cuda/libraries/library_call.h>

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

namespace spool::internal::cuda {

class Job;

class Libraries {
 public:
  // Says why a library cannot be used, if it cannot.
  absl::Status Open(Job& job, CudaLibrary library);

  bool Takes(Job& job, const LibraryCall& call, absl::Span<const Array> arrays) {
    return Find(job, call, arrays) != nullptr;
  }
  // False, with nothing queued, if the library is missing or refuses.
  bool Run(Job& job, const LibraryCall& call, absl::Span<const Array> arrays);

 private:
  std::shared_ptr<const Plan> Find(Job& job, const LibraryCall& call, absl::Span<const Array> arrays);

  std::array<std::optional<absl::StatusOr<Adapter>>, 5> adapters_;
  // Null for a refusal.
  std::unordered_map<std::string, std::shared_ptr<const Plan>> plans_;
};

}  // namespace spool::internal::cuda
