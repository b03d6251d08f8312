// Staging: the pinned memory through which bytes go to and from a GPU.
#pragma once

#include <spool/backends/cuda/runtime_status.h>

#include <array>
#include <cstdint>

namespace spool::internal::cuda {

// One half fills while the GPU empties the other, so an upload waits only if it is a whole half ahead.
class Staging {
 public:
  absl::Status Start(cudaStream_t stream);

  absl::Status Upload(void* to, const void* from, int64_t bytes);
  absl::Status Download(void* to, const void* from, int64_t bytes);

 private:
  static constexpr int64_t kHalf = 4 << 20;

  // Room that no queued copy uses, for at most kHalf bytes.
  absl::StatusOr<char*> Reserve(int64_t bytes);

  cudaStream_t stream_ = nullptr;
  void* pinned_ = nullptr;
  // Each follows the last copy that used its half.
  std::array<cudaEvent_t, 2> emptied_ = {};
  int half_ = 0;
  int64_t used_ = 0;
};

}  // namespace spool::internal::cuda
