#include <spool/backends/cuda/staging.h>

#include <algorithm>
#include <cstring>

namespace spool::internal::cuda {

absl::Status Staging::Start(cudaStream_t stream) {
  stream_ = stream;
  for (cudaEvent_t& event : emptied_) {
    if (event == nullptr) SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming));
  }
  return pinned_ != nullptr ? absl::OkStatus() : SPOOL_CUDA(cudaHostAlloc, &pinned_, 2 * kHalf, cudaHostAllocDefault);
}

absl::StatusOr<char*> Staging::Reserve(int64_t bytes) {
  if (used_ + bytes > kHalf) {
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaEventRecord, emptied_[half_], stream_));
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaEventSynchronize, emptied_[1 - half_]));
    half_ = 1 - half_;
    used_ = 0;
  }
  char* room = static_cast<char*>(pinned_) + half_ * kHalf + used_;
  used_ += (bytes + 63) / 64 * 64;
  return room;
}

absl::Status Staging::Upload(void* to, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kHalf) {
    const int64_t part = std::min(kHalf, bytes - done);
    const absl::StatusOr<char*> room = Reserve(part);
    SPOOL_RETURN_IF_ERROR(room.status());
    std::memcpy(*room, static_cast<const char*>(from) + done, part);
    SPOOL_RETURN_IF_ERROR(
        SPOOL_CUDA(cudaMemcpyAsync, static_cast<char*>(to) + done, *room, part, cudaMemcpyHostToDevice, stream_));
  }
  return absl::OkStatus();
}

absl::Status Staging::Download(void* to, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kHalf) {
    const int64_t part = std::min(kHalf, bytes - done);
    const absl::StatusOr<char*> room = Reserve(part);
    SPOOL_RETURN_IF_ERROR(room.status());
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaMemcpyAsync, *room, static_cast<const char*>(from) + done, part,
                                     cudaMemcpyDeviceToHost, stream_));
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaStreamSynchronize, stream_));
    std::memcpy(static_cast<char*>(to) + done, *room, part);
  }
  return absl::OkStatus();
}

}  // namespace spool::internal::cuda
