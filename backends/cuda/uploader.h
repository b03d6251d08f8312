// Uploader: brings large tensors to a GPU on a stream of their own, while it computes.
#pragma once

#include <spool/backends/cuda/staging.h>

namespace spool::internal::cuda {

// Queued work may still be using the block that a tensor is given, so the bytes land in one of two buffers first, and
// the main stream copies them from there in its turn.
class Uploader {
 public:
  static constexpr int64_t kLeastBytes = 1 << 20;

  absl::Status Upload(cudaStream_t main, void* to, const void* from, int64_t bytes);
  // Frees the buffers, and gives whether there were any. It waits for `main` if there were.
  bool Release(cudaStream_t main);

 private:
  static constexpr int64_t kMostBytes = 128 << 20;

  struct Landing {
    void* data = nullptr;
    int64_t bytes = 0;
    cudaEvent_t filled = nullptr;
    cudaEvent_t emptied = nullptr;
  };

  absl::Status Start();
  absl::Status UploadPart(cudaStream_t main, void* to, const void* from, int64_t bytes);

  cudaStream_t stream_ = nullptr;
  Staging staging_;
  std::array<Landing, 2> landings_;
  int next_ = 0;
};

}  // namespace spool::internal::cuda
