#include <spool/backends/cuda/uploader.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace spool::internal::cuda {

absl::Status Uploader::Start() {
  if (stream_ == nullptr) SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking));
  for (Landing& landing : landings_) {
    for (cudaEvent_t* event : {&landing.filled, &landing.emptied}) {
      if (*event == nullptr) SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaEventCreateWithFlags, event, cudaEventDisableTiming));
    }
  }
  return staging_.Start(stream_);
}

absl::Status Uploader::UploadPart(cudaStream_t main, void* to, const void* from, int64_t bytes) {
  Landing& landing = landings_[std::exchange(next_, 1 - next_)];
  if (landing.bytes < bytes) {
    SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaStreamSynchronize, main));
    landing.bytes = 0;
    if (landing.data != nullptr) SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaFree, std::exchange(landing.data, nullptr)));
    const auto rounded = static_cast<int64_t>(std::bit_ceil<uint64_t>(bytes));
    if (!SPOOL_CUDA(cudaMalloc, &landing.data, rounded).ok()) {
      // With no room to land in, and the main stream idle, they go straight there.
      landing.data = nullptr;
      SPOOL_RETURN_IF_ERROR(staging_.Upload(to, from, bytes));
      return SPOOL_CUDA(cudaStreamSynchronize, stream_);
    }
    landing.bytes = rounded;
  }
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaStreamWaitEvent, stream_, landing.emptied, 0));
  SPOOL_RETURN_IF_ERROR(staging_.Upload(landing.data, from, bytes));
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaEventRecord, landing.filled, stream_));
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaStreamWaitEvent, main, landing.filled, 0));
  SPOOL_RETURN_IF_ERROR(SPOOL_CUDA(cudaMemcpyAsync, to, landing.data, bytes, cudaMemcpyDeviceToDevice, main));
  return SPOOL_CUDA(cudaEventRecord, landing.emptied, main);
}

bool Uploader::Release(cudaStream_t main) {
  if (std::ranges::none_of(landings_, &Landing::bytes)) return false;
  SPOOL_CUDA(cudaStreamSynchronize, main).IgnoreError();
  for (Landing& landing : landings_) {
    if (std::exchange(landing.bytes, 0) > 0) SPOOL_CUDA(cudaFree, std::exchange(landing.data, nullptr)).IgnoreError();
  }
  return true;
}

absl::Status Uploader::Upload(cudaStream_t main, void* to, const void* from, int64_t bytes) {
  SPOOL_RETURN_IF_ERROR(Start());
  for (int64_t done = 0; done < bytes; done += kMostBytes) {
    SPOOL_RETURN_IF_ERROR(UploadPart(main, static_cast<char*>(to) + done, static_cast<const char*>(from) + done,
                                     std::min(kMostBytes, bytes - done)));
  }
  return absl::OkStatus();
}

}  // namespace spool::internal::cuda
