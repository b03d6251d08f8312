#include <spool/backends/cuda/gpu.h>
#include <spool/base/platform/process.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace spool::internal::cuda {

// Choosing a GPU takes memory on it, so one that has run nothing is left for Start to choose.
Gpu::Lock::Lock(Gpu& gpu) : held_(gpu.mutex_), current_(gpu.ordinal_, /*choose=*/gpu.stream_ != nullptr) {}

class Gpu::Memory final : public MemorySource {
 public:
  explicit Memory(Gpu& gpu) : gpu_(gpu) {}

  // Blocks are only ever asked for under the lock.
  void* Obtain(int64_t bytes) override {
    gpu_.FreeRetired();
    void* block = nullptr;
    const absl::Status status = SPOOL_CUDA(cudaMalloc, &block, std::max<int64_t>(bytes, 1));
    if (absl::IsResourceExhausted(status) && gpu_.FreeLandings()) return Obtain(bytes);
    gpu_.memory_failure_ = absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
    return status.ok() ? block : nullptr;
  }

  void Return(void* block) override {
    const std::lock_guard lock(gpu_.retiring_);
    gpu_.retired_.push_back(block);
  }

  // Without the cache, a memory checker sees the true bounds of each tensor.
  bool wants_caching() const override { return EnvironmentVariable("SPOOL_CUDA_CACHE") != "0"; }
  bool wants_splitting() const override { return wants_caching(); }

 private:
  Gpu& gpu_;
};

std::unique_ptr<MemorySource> Gpu::NewMemorySource() { return std::make_unique<Memory>(*this); }

void Gpu::FreeRetired() {
  if (capture_ != nullptr) return;
  std::vector<void*> blocks;
  {
    const std::lock_guard lock(retiring_);
    blocks.swap(retired_);
  }
  if (blocks.empty()) return;
  // If the device has failed, the next op says so.
  SPOOL_CUDA(cudaStreamSynchronize, stream_).IgnoreError();
  for (void* block : blocks) SPOOL_CUDA(cudaFree, block).IgnoreError();
}

absl::Status Gpu::Start() {
  if (started_) return absl::OkStatus();
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaSetDevice, ordinal_));
  if (stream_ == nullptr) SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking));
  SPOOL_RETURN_IF_ERROR(staging_.Start(stream_));
  SPOOL_RETURN_IF_ERROR(checks_.Start(stream_));
  started_ = true;
  return absl::OkStatus();
}

absl::Status Gpu::VisitHost() {
  ++host_visits_;
  return capture_ == nullptr ? absl::OkStatus() : absl::FailedPreconditionError("a recorded step cannot use the host");
}

absl::Status Gpu::Upload(void* to, const void* from, int64_t bytes) {
  SPOOL_RETURN_IF_ERROR(VisitHost());
  return bytes < Uploader::kLeastBytes ? staging_.Upload(to, from, bytes) : uploader_.Upload(stream_, to, from, bytes);
}

absl::Status Gpu::Download(void* to, const void* from, int64_t bytes) {
  SPOOL_RETURN_IF_ERROR(VisitHost());
  return staging_.Download(to, from, bytes);
}

absl::Status Gpu::Wait() {
  SPOOL_RETURN_IF_ERROR(VisitHost());
  return started_ ? checks_.Settle(staging_) : absl::OkStatus();
}

}  // namespace spool::internal::cuda
